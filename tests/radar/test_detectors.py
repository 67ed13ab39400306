import array_api_strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, kstest

from rfsense import radar, stats
from rfsense.core.errors import InputError
from rfsense.radar import SubspaceDetector
from rfsense.radar.methods import SUBSPACE_METHODS
from rfsense.signals.noise import complex_noise
from rfsense.signals.steering_vectors import steering

N, K = 6, 14
COVARIANCE = 0.9 ** abs(np.subtract.outer(range(N), range(N)))
SIGNAL, INTERFERENCE = steering(N, [0.2, 0.3]), steering(N, [-0.1])
TRAINED = ["kelly", "amf", "ace", "rao", "residual-ratio"]
KNOWN = ["matched-subspace", "nmf", "residual-ratio", "power-pooling"]
seeds = st.integers(0, 2**32)


def detector(method, signal=SIGNAL, interference=INTERFERENCE, **options):
    neighbours = 3 * (method == "power-pooling")
    return SubspaceDetector(method, signal, interference=interference, neighbours=neighbours, **options)


def draw(rng, chosen, trials, known=False, k=K):
    """Test data with a strong interferer, and the arguments that describe its noise."""
    root, cells = np.linalg.cholesky(COVARIANCE), (1 + chosen.neighbours,) * bool(chosen.neighbours)
    test = complex_noise(rng, (trials, *cells, N)) @ root.T
    if chosen.interference is not None:
        test += 100 * chosen.interference[:, 0]
    return test, {"covariance": COVARIANCE} if known else {
        "training": root @ complex_noise(rng, (trials, N, k))
    }


def assert_rate(hits, rate):
    low, high = binom.interval(0.9999, hits.size, rate)
    assert low <= hits.sum() <= high


@pytest.mark.slow
@pytest.mark.parametrize(("signal", "interference"), [(SIGNAL[:, :1], None), (SIGNAL, INTERFERENCE)])
@pytest.mark.parametrize(("method", "known"), [(m, False) for m in TRAINED] + [(m, True) for m in KNOWN])
def test_exact_laws_hold_with_and_without_a_target(rng, method, known, signal, interference):
    chosen = detector(method, signal, interference)
    test, noise = draw(rng, chosen, 20_000, known)
    found = chosen.detect(test, pfa=1e-2, **noise)
    assert found.basis == "exact"
    assert kstest(found.p_value, "uniform").pvalue > 1e-4
    assert_rate(found.detected, 1e-2)
    np.testing.assert_array_equal(found.detected, found.p_value < 1e-2)

    white = stats.inverse_root(COVARIANCE) @ np.column_stack(
        [signal[:, 0]] if interference is None else [interference, signal[:, 0]]
    )
    target = signal[:, 0] * 10**0.5 / abs(np.linalg.qr(white)[1][-1, -1])
    (test[:, 0] if chosen.neighbours else test)[...] += target
    assert_rate(
        chosen.detect(test, pfa=1e-2, **noise).detected, chosen.law(None if known else K).pd(1e-2, 10)
    )


@pytest.mark.parametrize(
    ("method", "estimator", "k"),
    [
        ("ace", "tyler", K),
        ("ace", "persymmetric-tyler", K),
        ("kelly", "persymmetric", 5),
        ("amf", "shrunk", 4),
        ("amf", "loaded", 4),
        ("ace", "regularised-tyler", 4),
        ("asd", "sample", K),
        ("power-pooling", "sample", K),
        ("constrained-glrt", None, K),
    ],
)
@pytest.mark.slow
def test_calibrated_thresholds_hold_their_rate(rng, method, estimator, k):
    chosen = detector(method, estimator=estimator)
    test, noise = draw(rng, chosen, 5_000, k=k)
    found = chosen.detect(test, pfa=0.05, **noise)
    assert found.basis == "calibrated"
    assert 0.04 < found.detected.mean() < 0.06


def test_tyler_ace_holds_its_rate_in_spiky_clutter_where_kelly_does_not(rng):
    texture = rng.gamma(0.5, 2, size=(20_000, 1, 25)) ** 0.5
    data = np.linalg.cholesky(COVARIANCE) @ complex_noise(rng, (20_000, N, 25)) * texture
    robust, plain = (
        SubspaceDetector(method, SIGNAL[:, 0], estimator=estimator).detect(
            data[..., 0], data[..., 1:], pfa=1e-2
        )
        for method, estimator in [("ace", "tyler"), ("kelly", "sample")]
    )
    assert 0.007 < robust.detected.mean() < 0.013 and plain.detected.mean() > 0.03


def test_tyler_ace_has_an_approximate_law_where_simulation_would_take_too_long(rng):
    chosen = detector("ace", estimator="tyler")
    test, noise = draw(rng, chosen, 20_000, k=24)
    found = chosen.detect(test, pfa=1e-9, **noise)
    assert found.basis == "approximate"
    assert 0.007 < np.mean(found.p_value < 0.01) < 0.012


@given(seeds, st.sampled_from([*TRAINED, "power-pooling"]), st.sampled_from([1e-12, 1.0, 1e12]))
def test_statistics_ignore_mixing_scale_bases_and_interference(seed, method, scale):
    rng = np.random.default_rng(seed)
    chosen = detector(method)
    test, noise = draw(rng, chosen, 3)
    mixing, basis = complex_noise(rng, (N, N)) + 3 * np.eye(N), complex_noise(rng, (2, 2)) + 3 * np.eye(2)
    mixed = detector(method, mixing @ SIGNAL @ basis + mixing @ INTERFERENCE, 5j * mixing @ INTERFERENCE)
    moved = scale * (test - 30j * INTERFERENCE[:, 0]) @ mixing.T
    found = mixed.statistic(moved, scale * mixing @ noise["training"])
    np.testing.assert_allclose(found, chosen.statistic(test, **noise), rtol=1e-6)


@given(seeds, st.sampled_from(["ace", "nmf", "asd", "residual-ratio", "power-pooling", "constrained-glrt"]))
def test_normalised_statistics_ignore_the_test_cells_power(seed, method):
    rng = np.random.default_rng(seed)
    chosen = detector(method)
    test, noise = draw(rng, chosen, 3, known=method == "nmf")
    gain = 10 ** rng.uniform(-12, 12) * np.exp(2j * np.pi * rng.random())
    np.testing.assert_allclose(
        chosen.statistic(gain * test, **noise), chosen.statistic(test, **noise), atol=1e-6
    )


def test_asd_and_residual_ratio_are_the_papers_equations(rng):
    test, noise = draw(rng, detector("asd"), 1)
    values, vectors = np.linalg.eigh(noise["training"][0] @ noise["training"][0].conj().T)
    y, h, b = (vectors / values**0.5 @ vectors.conj().T @ each for each in (test[0], SIGNAL, INTERFERENCE))
    outside_b, outside_c = (y - span @ np.linalg.pinv(span) @ y for span in (b, np.hstack([h, b])))
    total = np.linalg.norm(outside_b) ** 2
    eq4, eq5 = (
        np.linalg.norm(h @ np.linalg.pinv(h) @ outside_b) ** 2 / total,
        total / np.linalg.norm(outside_c) ** 2,
    )
    assert detector("asd").statistic(test, **noise) == pytest.approx(eq4)
    assert detector("residual-ratio").statistic(test, **noise) == pytest.approx(eq5)


@pytest.mark.parametrize("method", SUBSPACE_METHODS)
def test_every_method_takes_array_api_arrays_shared_training_and_blank_cells(rng, method):
    chosen = detector(method)
    test, noise = draw(rng, chosen, 4, known=SUBSPACE_METHODS[method].needs == "covariance")
    test[2] = 0
    expected = chosen.statistic(test, **noise)
    assert expected[2] == (method == "residual-ratio")
    strict = {name: array_api_strict.asarray(value) for name, value in noise.items()}
    found = chosen.statistic(array_api_strict.asarray(test), **strict)
    assert found.__array_namespace__() is array_api_strict
    np.testing.assert_allclose(found, expected, rtol=2e-2 if method == "constrained-glrt" else 1e-8)
    shared = {name: value[0] if name == "training" else value for name, value in noise.items()}
    np.testing.assert_allclose(chosen.statistic(test, **shared)[0], expected[0], rtol=2e-2)
    assert chosen.statistic(test[0], **shared).shape == ()


@pytest.mark.parametrize("method", ["kelly", "power-pooling"])
def test_a_scan_equals_a_detector_for_each_column(rng, method):
    grid = steering(N, np.arange(10) / 21)
    test, noise = draw(rng, detector(method), 5)
    each = [detector(method, column).statistic(test, **noise) for column in grid.T]
    np.testing.assert_allclose(detector(method, grid, scan=True).statistic(test, **noise), np.transpose(each))


def test_a_noise_free_target_is_detected_with_a_finite_p_value(rng):
    for method in ("ace", "residual-ratio", "kelly"):
        found = detector(method).detect(1e9 * SIGNAL[:, 0], complex_noise(rng, (N, K)), pfa=1e-15)
        assert found.detected and 0 <= found.p_value < 1e-15


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda y, x: detector("kelly").detect(y.real, x.real), "real-valued"),
        (lambda y, x: detector("kelly").detect(y, x.real), "real-valued"),
        (lambda y, x: detector("kelly").detect(y, x * (np.arange(K) > 1)), "all zero; leave them out"),
        (lambda y, x: detector("kelly").detect(y, stats.Windows(x[0].T, np.arange(K).clip(1))), "twice"),
        (lambda y, x: detector("kelly").detect(y * np.nan, x), "NaN"),
        (lambda y, x: detector("asd").detect(y * np.nan, x), "NaN"),
        (lambda y, x: detector("constrained-glrt").detect(y * np.nan, x), "NaN"),
        (lambda y, x: detector("kelly").detect(y, x[..., :5]), "too few"),
        (lambda y, x: detector("kelly").detect(y, x.mT), "channels"),
        (lambda y, x: detector("kelly").detect(y[:, :5], x), "last axes"),
        (lambda y, x: detector("kelly").detect(y[:2], x), "one training set for each cell"),
        (lambda y, x: detector("kelly").detect(y, x, pfa=0), "false-alarm probability"),
        (lambda y, x: detector("kelly").detect(y, x, pfa=1), "false-alarm probability"),
        (lambda y, x: detector("asd").detect(y, x, pfa=1e-15), "no exact law"),
        (lambda y, x: detector("kelly").detect(y, covariance=COVARIANCE), "needs training"),
        (lambda y, x: detector("nmf").detect(y, x), "needs covariance"),
        (lambda y, x: detector("asd").detect(y), "either training or covariance"),
        (lambda y, x: detector("kely"), "did you mean 'kelly'"),
        (lambda y, x: detector("ace", interference=SIGNAL[:, 0]), "independent"),
        (lambda y, x: detector("ace", np.eye(N)[:, :5]), "give fewer"),
        (lambda y, x: detector("asd", scan=True), "cannot scan"),
        (lambda y, x: SubspaceDetector("power-pooling", SIGNAL), "neighbours"),
    ],
)
def test_bad_input_names_its_cause(rng, call, cause):
    with pytest.raises(InputError, match=cause):
        call(complex_noise(rng, (3, N)), complex_noise(rng, (3, N, K)))


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_principal_components_find_jammers_and_their_number(rng, scale):
    jammers = steering(8, [0.1, -0.3])
    data = scale * (10 * jammers @ complex_noise(rng, (2, 300)) + complex_noise(rng, (8, 300)))
    for basis in (
        radar.principal_subspace(data),
        np.asarray(radar.principal_subspace(array_api_strict.asarray(data))),
    ):
        assert basis.shape == (8, 2)
        assert abs(jammers - basis @ basis.conj().T @ jammers).max() < 0.05
    assert radar.principal_subspace(np.stack([data, data]), 3).shape == (2, 8, 3)
    assert radar.principal_subspace(jammers @ complex_noise(rng, (2, 30))).shape == (8, 2)
    with pytest.raises(InputError, match="no direction"):
        radar.principal_subspace(complex_noise(rng, (8, 300)))
    with pytest.raises(InputError, match="spans 2 dimensions"):
        radar.principal_subspace(jammers, 3)
