import numpy as np
import pytest

from rfsense.signals.noise import complex_noise
from rfsense.stats.gram import eigenvalues, gram


@pytest.mark.parametrize(
    ("blocks", "n", "m"), [(3001, 2, 23), (1003, 3, 45), (131, 8, 601), (5000, 12, 3), (4, 5, 9)]
)
@pytest.mark.parametrize(("dtype", "within"), [(np.complex64, 1e-6), (np.complex128, 1e-12)])
def test_kernels_agree_with_lapack(rng, blocks, n, m, dtype, within):
    x = (
        complex_noise(rng, (blocks, n, m), dtype=dtype)
        * np.geomspace(1e-12, 1e12, blocks, dtype="f")[:, None, None]
    )
    x[1], x[2] = 0, x[2, 0]
    exact = x.astype(complex) @ x.astype(complex).conj().mT
    size = np.trace(exact, axis1=1, axis2=2).real[:, None]
    assert np.all(np.abs(gram(x) - exact) <= within * size[..., None])
    assert np.all(np.abs(eigenvalues(exact) - np.linalg.eigvalsh(exact)) <= 1e-12 * size)


def test_weak_eigenvalues_survive_beside_a_strong_one(rng):
    matrices = gram(complex_noise(rng, (200, 6, 20)) + complex_noise(rng, (200, 1, 20), 1e6))
    np.testing.assert_allclose(eigenvalues(matrices), np.linalg.eigvalsh(matrices), rtol=1e-6)
