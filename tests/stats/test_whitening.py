import array_api_strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfsense import stats
from rfsense.core.errors import InputError
from rfsense.signals.noise import complex_noise
from rfsense.stats.covariance import ESTIMATORS

TIGHT = {name: stats.Estimator(**{**vars(each), "tolerance": 1e-11}) for name, each in ESTIMATORS.items()}
FORMS = pytest.mark.parametrize("form", [np.asarray, array_api_strict.asarray], ids=["kernel", "array-api"])
seeds = st.integers(0, 2**32)


def clutter(rng, cells, n, k):
    """Correlated between channels, and spiky."""
    mixing = complex_noise(rng, (n, n)) + 2 * np.eye(n)
    return mixing @ complex_noise(rng, (cells, n, k)) * rng.gamma(0.5, size=(cells, 1, k)) ** 0.5


def forms(training, covariance):
    return np.sum(training.conj() * np.linalg.solve(covariance, training), axis=-2).real


def shape_of(covariance):
    return covariance / np.trace(covariance, axis1=-2, axis2=-1)[..., None, None]


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize(("cells", "n", "k"), [(1, 2, 5), (9, 5, 17), (17, 8, 32)])
@pytest.mark.slow
def test_the_kernel_and_the_array_form_agree(rng, name, cells, n, k):
    training, vectors = clutter(rng, cells, n, k), complex_noise(rng, (cells, n, 3))
    strict = array_api_strict.asarray(training)
    covariance = stats.estimate_covariance(training, TIGHT[name])
    np.testing.assert_allclose(
        stats.estimate_covariance(strict, TIGHT[name]), covariance, rtol=1e-7, atol=1e-9
    )
    for data in (training, strict):
        whitener = np.asarray(stats.whitening_matrix(data, TIGHT[name]))
        assert abs(whitener @ covariance @ whitener.conj().mT - np.eye(n)).max() < 1e-7
        np.testing.assert_allclose(stats.whiten(vectors, data, TIGHT[name]), whitener @ vectors, atol=1e-9)


@FORMS
@pytest.mark.parametrize("scan", [False, True])
@pytest.mark.parametrize("interferers", [0, 2])
def test_energies_match_their_definition(rng, form, scan, interferers):
    training, test = clutter(rng, 11, 6, 20), complex_noise(rng, (11, 3, 6))
    signal, nulls = complex_noise(rng, (6, 2)), complex_noise(rng, (11, 6, interferers))
    inverse = np.linalg.inv(training @ training.conj().mT / 20)

    def left_outside(*subspaces):
        span = np.concatenate([np.broadcast_to(each, (11, *each.shape[-2:])) for each in subspaces], -1)
        weighted = inverse @ span
        rest = inverse - weighted @ np.linalg.solve(span.conj().mT @ weighted, weighted.conj().mT)
        return np.einsum("cmi,cij,cmj->cm", test.conj(), rest, test).real

    interference = nulls if interferers else None
    found = stats.whitened_energies(test, signal, form(training), interference=interference, scan=scan)
    total = left_outside(nulls)
    parts = [total - left_outside(nulls, each) for each in (signal.T[..., None] if scan else [signal])]
    np.testing.assert_allclose(np.squeeze(np.asarray(found.total)), total, rtol=1e-9)
    np.testing.assert_allclose(found.signal, np.stack(parts, -1) if scan else parts[0], rtol=1e-7)


@FORMS
def test_a_steering_vector_inside_the_interference_has_no_energy(rng, form):
    steering = complex_noise(rng, (4, 2))
    training, test = form(clutter(rng, 3, 4, 12)), complex_noise(rng, (3, 4))
    found = stats.whitened_energies(test, steering, training, interference=3j * steering[:, 0], scan=True)
    assert (np.asarray(found.signal) > 0).tolist() == [[False, True]] * 3


@FORMS
def test_tyler_solves_its_fixed_point_and_has_its_stated_scale(rng, form):
    training = clutter(rng, 12, 8, 32)
    exact = np.asarray(stats.estimate_covariance(form(training), TIGHT["tyler"]))
    q = forms(training, exact)
    np.testing.assert_allclose((training / q[:, None]) @ training.conj().mT * 8 / 32, exact, atol=1e-8)
    np.testing.assert_allclose(np.exp(np.log(q).mean(-1)), 8)
    np.testing.assert_allclose(
        forms(training, stats.estimate_covariance(form(training), "tyler")), q, rtol=5e-3
    )


@given(seeds, st.integers(2, 9), st.integers(1, 30))
def test_tyler_ignores_each_vectors_power_and_follows_any_mixing(seed, n, extra):
    rng = np.random.default_rng(seed)
    training, mixing = complex_noise(rng, (2, n, n + extra)), complex_noise(rng, (n, n)) + 3 * np.eye(n)
    gains = 10 ** rng.uniform(-6, 6, n + extra)
    plain = stats.estimate_covariance(training, TIGHT["tyler"])
    mixed = stats.estimate_covariance(mixing @ training * gains, TIGHT["tyler"])
    np.testing.assert_allclose(shape_of(mixed), shape_of(mixing @ plain @ mixing.conj().T), atol=1e-7)


@FORMS
@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_whitened_vectors_do_not_depend_on_the_scale(rng, form, name, scale):
    training = clutter(rng, 2, 4, 16)
    scaled = stats.whiten(training * scale, form(training * scale), name)
    np.testing.assert_allclose(scaled, stats.whiten(training, form(training), name), atol=1e-8)


@FORMS
def test_tyler_ignores_blank_vectors(rng, form):
    training = clutter(rng, 2, 4, 16)
    padded = np.concatenate([np.zeros((2, 4, 5)), training], -1)
    with_blanks, without = (stats.estimate_covariance(form(x), TIGHT["tyler"]) for x in (padded, training))
    np.testing.assert_allclose(with_blanks, without, atol=1e-8)


def test_grouped_weights_solve_the_papers_two_equations(rng):
    training = complex_noise(rng, (5, 40)) * np.repeat([1, 9], [15, 25])
    found = stats.estimate_covariance(
        training, stats.Estimator(robust=True, groups=(15, 25), tolerance=1e-11)
    )
    q = forms(training, found)
    powers = np.repeat([q[:15].mean(), q[15:].mean()], [15, 25]) / 5  # eq. 16
    np.testing.assert_allclose((training / powers) @ training.conj().T / 40, found, atol=1e-7)  # eq. 9


@pytest.mark.parametrize("name", ["persymmetric", "persymmetric-tyler"])
def test_persymmetry_equals_training_on_the_mirror_images_too(rng, name):
    training = clutter(rng, 3, 7, 5)
    doubled = np.concatenate([training, training[:, ::-1].conj()], -1)
    plain = stats.estimate_covariance(doubled, TIGHT["tyler" if "tyler" in name else "sample"])
    np.testing.assert_allclose(stats.estimate_covariance(training, TIGHT[name]), plain, atol=1e-7)


@pytest.mark.parametrize("name", ["shrunk", "regularised-tyler"])
@pytest.mark.parametrize("k", [6, 12, 48])
def test_automatic_shrinkage_is_near_the_best_fixed_one(rng, name, k):
    truth = 0.8 ** abs(np.subtract.outer(range(12), range(12)))
    training = np.linalg.cholesky(truth) @ complex_noise(rng, (100, 12, k))

    def error(estimator):
        return np.mean(abs(shape_of(stats.estimate_covariance(training, estimator)) - truth / 12) ** 2)

    fixed = [stats.Estimator("tyler" in name, shrinkage=value) for value in np.arange(0.05, 0.8, 0.1)]
    assert error(name) < 1.25 * min(map(error, fixed))


def sliding(pool):
    return stats.Windows(pool, np.arange(len(pool) - 24)[:, None] + np.r_[0:10, 15:25])


@FORMS
@pytest.mark.parametrize("name", ["sample", "shrunk", "persymmetric", "tyler"])
def test_windows_equal_gathered_training_even_past_a_200_db_target(rng, form, name):
    pool = complex_noise(rng, (1500, 4))
    pool[300] *= 1e10
    pool[700:900] *= 1e-5
    windows, clear = sliding(pool), ~(sliding(pool).index == 300).any(-1)
    found = stats.whitened_energies(
        pool[12:-12], np.ones(4), stats.Windows(form(pool), windows.index), name, strict=False
    )
    gathered = stats.whitened_energies(
        pool[12:-12], np.ones(4), form(pool[windows.index].mT), name, strict=False
    )
    clear[670:705] = clear[870:905] = False  # ill-conditioned, so rounding shows
    np.testing.assert_allclose(np.asarray(found.total)[clear], np.asarray(gathered.total)[clear], rtol=1e-10)


def test_sliding_windows_flag_exactly_the_faulty_cells(rng):
    pool = complex_noise(rng, (2000, 4))
    pool[100, 1], pool[600:660, 2] = np.nan, 0
    index = sliding(pool).index
    faulty = (index == 100).any(-1) | ((index >= 600) & (index < 660)).all(-1)
    found = stats.whitened_energies(np.ones(4), np.ones(4), sliding(pool), strict=False)
    np.testing.assert_array_equal(found.valid, ~faulty)
    found = stats.whitened_energies(np.ones((len(index), 4)), np.ones(4), sliding(pool), strict=False)
    np.testing.assert_array_equal(found.valid, ~faulty)


def test_a_cells_answer_does_not_depend_on_its_batch(rng):
    training = clutter(rng, 30, 8, 12)
    training[4, 2] = 0
    whole = stats.whitening_matrix(training, "tyler", strict=False)
    alone = [stats.whitening_matrix(each[None], "tyler", strict=False)[0] for each in training]
    np.testing.assert_array_equal(whole, alone)
    assert np.flatnonzero(np.isnan(whole).any((1, 2))).tolist() == [4]


def test_any_precision_and_memory_order_gives_the_same_answer(rng):
    training = clutter(rng, 10, 4, 16).astype(np.complex64)
    expected = stats.estimate_covariance(training.astype(complex))
    spaced = np.repeat(training.astype(complex), 2, axis=-1)[..., ::2]
    for same in (
        training,
        np.asfortranarray(training),
        training.mT.copy().mT,
        training.astype(">c16"),
        spaced,
    ):
        np.testing.assert_allclose(stats.estimate_covariance(same), expected, rtol=1e-12)
    assert stats.estimate_covariance(training[:0]).shape == (0, 4, 4)


@FORMS
@pytest.mark.parametrize("name", ["sample", "tyler"])
@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (np.s_[1, 2], 0, r"cell 1 is all zero in channels \[2\]"),
        (np.s_[1], 0, "cell 1 is all zero;"),
        (np.s_[2, 0, 3], np.nan, "cell 2 holds NaN"),
        (np.s_[2, 0, 3], np.inf, "cell 2 holds NaN or infinity"),
        (np.s_[0, :2], np.arange(16), "cell 0 is singular"),
        (np.s_[0, :, 2:], 1j, "cell 0 is singular"),
    ],
)
def test_bad_training_data_names_its_cause(rng, form, name, place, value, cause):
    training = clutter(rng, 3, 4, 16)
    training[place] = value
    with pytest.raises(InputError, match=cause):
        stats.whiten(np.ones(4), form(training), name)
    with pytest.raises(InputError, match=cause):
        stats.estimate_covariance(form(training), name)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: stats.whitening_matrix(x[..., :3]), "3 training vectors are too few"),
        (lambda x: stats.whitening_matrix(x[..., :4], "tyler"), "at least 5"),
        (lambda x: stats.whitening_matrix(x, "tiler"), "did you mean 'tyler'"),
        (lambda x: stats.whitening_matrix(x, stats.Estimator(True, max_iterations=1)), "iterations"),
        (lambda x: stats.whitening_matrix(x, stats.Estimator(True, groups=(3, 4))), "groups hold 7"),
        (lambda x: stats.whitening_matrix(stats.Windows(x[0].T, np.arange(17))), "outside the pool"),
        (lambda x: stats.whiten(np.ones(5), x), "4 channels"),
        (lambda x: stats.whiten(np.ones((2, 4, 1)), x), "one training set for each cell"),
        (lambda x: stats.whiten(np.full(4, np.nan), x), "test or steering vectors hold NaN"),
        (lambda x: stats.whitened_energies(x[..., 0], np.full(4, np.nan), x), "NaN"),
        (lambda x: stats.inverse_root(np.diag([1, -1])), "positive definite"),
        (lambda x: stats.inverse_root([[1, 2], [2, 1]]), "positive definite"),
        (lambda x: stats.inverse_root([[2, 0], [1, 2]]), "Hermitian"),
        (lambda x: stats.Estimator(shrinkage=2), "between 0 and 1"),
    ],
)
def test_bad_arguments_name_their_cause(rng, call, cause):
    with pytest.raises(InputError, match=cause):
        call(clutter(rng, 3, 4, 16))
