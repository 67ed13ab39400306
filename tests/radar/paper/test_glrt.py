import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from rfsense import radar, stats
from rfsense.core.errors import InputError
from rfsense.radar.paper.glrt import FLOOR, unit_norm
from rfsense.radar.paper.scenes import INTERFERENCE, PAPER_SCENES, SIGNAL
from rfsense.signals.noise import complex_noise

BOTH = np.hstack([INTERFERENCE, SIGNAL])


def cells(scene, trials, seed):
    test, training = PAPER_SCENES[scene].draw(trials, seed, snr_db=8)
    return test, unit_norm(stats.estimate_covariance(training, PAPER_SCENES[scene].estimator))


def cost_and_gradient(covariance, y, nulls):
    inverse = np.linalg.inv(covariance)
    weighted = inverse @ nulls
    w = inverse @ y - weighted @ np.linalg.solve(nulls.conj().T @ weighted, weighted.conj().T @ y)
    q = np.vdot(y, w).real
    return np.linalg.slogdet(covariance)[1] + len(y) * np.log(q), inverse - len(y) * np.outer(w, w.conj()) / q


def general_optimiser(y, nulls, centre, epsilon, rng):
    """The best of SLSQP's runs from the training covariance and from two random matrices."""
    n = len(y)

    def in_root(function):
        def evaluate(x):
            root = x.copy().view(complex).reshape(n, n)
            value, gradient = function(root @ root.conj().T + FLOOR * np.eye(n))
            return value, (2 * gradient @ root).ravel().view(float)

        return evaluate

    bounds = [
        in_root(lambda r: (epsilon - np.linalg.norm(r - centre) ** 2, 2 * (centre - r))),
        in_root(lambda r: (1 - np.linalg.norm(r) ** 2, -2 * r)),
    ]
    constraints = [
        {"type": "ineq", "fun": lambda x, f=f: f(x)[0], "jac": lambda x, f=f: f(x)[1]} for f in bounds
    ]
    cost = in_root(lambda r: cost_and_gradient(r, y, nulls))
    starts = [np.linalg.cholesky(centre) + spread * complex_noise(rng, (n, n)) for spread in (0, 0.1, 0.1)]
    options = {
        "jac": True,
        "method": "SLSQP",
        "constraints": constraints,
        "tol": 1e-10,
        "options": {"maxiter": 300},
    }
    runs = [minimize(cost, start.ravel().view(float), **options) for start in starts]
    return min(run.fun for run in runs if min(bound(run.x)[0] for bound in bounds) > -1e-8)


@pytest.mark.parametrize("epsilon", [0.05, 0.2])
@pytest.mark.parametrize("scene", ["heterogeneous", "partially-homogeneous"])
@pytest.mark.slow
def test_the_ratio_is_within_1e_6_of_a_general_optimisers(rng, scene, epsilon):
    test, centres = cells(scene, 4, rng)
    found = radar.constrained_glrt(test, SIGNAL, centres, interference=INTERFERENCE, epsilon=epsilon)
    for y, centre, ratio in zip(test, centres, found, strict=True):
        absent, present = (
            general_optimiser(y, nulls, centre, epsilon, rng) for nulls in (INTERFERENCE, BOTH)
        )
        assert ratio == pytest.approx(absent - present, abs=1e-6)


@pytest.mark.parametrize("epsilon", [1e-4, 0.05, 0.2, 0.9])
@pytest.mark.parametrize(("n", "k", "correlation"), [(2, 4, 0), (5, 40, 0), (8, 32, 0.9), (8, 32, 0.9999)])
def test_the_fit_is_feasible_and_attains_its_cost(rng, n, k, correlation, epsilon):
    root = np.linalg.cholesky(correlation ** abs(np.subtract.outer(range(n), range(n))))
    centres = unit_norm(stats.estimate_covariance(root @ complex_noise(rng, (100, n, k))))
    test, nulls = complex_noise(rng, (100, n)) @ root.T, complex_noise(rng, (n, 1))
    fit = radar.constrained_fit(test, centres, nulls, epsilon=epsilon)
    assert np.all(np.linalg.norm(fit.covariance - centres, axis=(1, 2)) ** 2 < epsilon * 1.001)
    assert np.all(np.linalg.norm(fit.covariance, axis=(1, 2)) < 1.001)
    assert np.linalg.eigvalsh(fit.covariance).min() > (FLOOR - 1e-9 if epsilon > 0.01 else 0)
    attained = [cost_and_gradient(*each, nulls)[0] for each in zip(fit.covariance, test, strict=True)]
    np.testing.assert_allclose(fit.cost, attained, atol=5e-3)


@pytest.mark.parametrize("epsilon", [0.15, 0.3, 0.5])
def test_it_converges_where_epsilon_barely_pays_for_one_more_floored_eigenvalue(rng, epsilon):
    test, centres = cells("heterogeneous", 300, rng)
    fit = radar.constrained_fit(test, centres, INTERFERENCE, epsilon=epsilon)
    np.testing.assert_allclose(np.linalg.norm(fit.covariance - centres, axis=(1, 2)) ** 2, epsilon, rtol=1e-3)


def test_without_slack_it_is_equation_5_to_the_power_n(rng):
    test, centres = cells("non-stationary", 20, rng)
    ratio = radar.SubspaceDetector("residual-ratio", SIGNAL, interference=INTERFERENCE)
    expected = 5 * np.log(ratio.statistic(test, covariance=centres))
    for epsilon, within in [(0, 1e-10), (1e-4, 0.05)]:
        found = radar.constrained_glrt(test, SIGNAL, centres, interference=INTERFERENCE, epsilon=epsilon)
        np.testing.assert_allclose(found, expected, atol=within)


@given(st.integers(0, 2**32), st.sampled_from([0.05, 0.2]), st.sampled_from([1e-12, 1e12]))
def test_it_ignores_rotation_scale_interference_and_its_batch(seed, epsilon, scale):
    rng = np.random.default_rng(seed)
    test, centres = cells("heterogeneous", 3, rng)
    turn = np.linalg.qr(complex_noise(rng, (5, 5)))[0]
    plain = radar.constrained_glrt(test, SIGNAL, centres, interference=INTERFERENCE, epsilon=epsilon)
    moved, centre = (
        scale * turn @ (test[1] + 1e3 * INTERFERENCE[:, 0]),
        scale * turn @ centres[1] @ turn.conj().T,
    )
    found = radar.constrained_glrt(
        moved, turn @ SIGNAL, centre, interference=turn @ INTERFERENCE, epsilon=epsilon
    )
    assert found == pytest.approx(plain[1], abs=1e-6)


def test_vectors_without_noise_are_no_evidence_or_certain():
    test = np.stack([np.zeros(5), INTERFERENCE[:, 0], SIGNAL[:, 0]])
    assert radar.constrained_glrt(test, SIGNAL, np.eye(5), interference=INTERFERENCE).tolist() == [
        0,
        0,
        np.inf,
    ]


def test_the_printed_admm_starts_at_equation_5_and_can_end_indefinite(rng):
    test, centres = cells("heterogeneous", 20, rng)
    options = {"interference": INTERFERENCE, "epsilon": 0.2}
    unmoved = radar.printed_admm(test, SIGNAL, centres, iterations=0, **options)
    expected = radar.constrained_glrt(test, SIGNAL, centres, interference=INTERFERENCE, epsilon=0)
    np.testing.assert_allclose(unmoved.statistic, expected)
    assert 0 < radar.printed_admm(test, SIGNAL, centres, **options).failed.mean() < 1
    assert radar.printed_admm(test[:3], SIGNAL, centres[:3], literal=True, **options).failed.all()


@pytest.mark.parametrize("scene", PAPER_SCENES.values(), ids=PAPER_SCENES)
def test_the_papers_scenes_have_their_stated_powers(rng, scene):
    test, training = scene.draw(400, rng)
    assert np.mean(abs(training[..., -1]) ** 2) == pytest.approx(0.44 * scene.powers[-1], rel=0.1)
    matched = radar.SubspaceDetector("matched-subspace", SIGNAL, interference=INTERFERENCE)
    assert matched.statistic(test, covariance=scene.covariance).mean() == pytest.approx(2, rel=0.15)
    assert np.linalg.norm(stats.inverse_root(scene.covariance) @ scene.target()) ** 2 == pytest.approx(
        10**0.8
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"epsilon": 1e-7}, "epsilon"),
        ({"epsilon": np.nan}, "epsilon"),
        ({"floor": 0}, "floor"),
        ({"interference": SIGNAL}, "independent"),
    ],
)
def test_bad_settings_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        radar.constrained_glrt(np.ones(5), SIGNAL, np.eye(5), **options)


@pytest.mark.slow
def test_with_many_channels_it_finds_minima_that_floor_far_fewer_eigenvalues_than_epsilon_affords(rng):
    centre = unit_norm(stats.estimate_covariance(complex_noise(rng, (32, 128))))
    test, epsilon = complex_noise(rng, (4, 32)), 0.05
    fit = radar.constrained_fit(test, centre, epsilon=epsilon)
    affordable = np.sum(np.cumsum((np.linalg.eigvalsh(centre) - FLOOR) ** 2) < epsilon)
    for y, covariance in zip(test, fit.covariance, strict=True):
        values, vectors = np.linalg.eigh(covariance)
        floored = values < FLOOR + 1e-6
        assert 0 < floored.sum() < affordable - 2
        # Off the floor, the cost's gradient points straight back at the training covariance.
        gradient = cost_and_gradient(covariance, y, np.zeros((32, 0)))[1] @ vectors[:, ~floored]
        back = (centre - covariance) @ vectors[:, ~floored]
        assert np.vdot(gradient, back).real > 0.9999 * np.linalg.norm(gradient) * np.linalg.norm(back)


def test_the_ratios_do_not_depend_on_the_number_of_threads(rng):
    test, training = complex_noise(rng, (300, 16)), complex_noise(rng, (16, 64))
    signal, covariance = np.ones(16), stats.estimate_covariance(training)
    one, several = (radar.constrained_glrt(test, signal, covariance, jobs=jobs) for jobs in (1, 3))
    assert one.all()
    np.testing.assert_array_equal(one, several)
