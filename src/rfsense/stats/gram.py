"""Statistics of W, the sum of the outer products of a block of snapshots. Any Array API array works.

Each name in `STATISTICS` is also the name of its law.
"""

import math
from collections.abc import Callable

import numpy as np
from array_api_compat import array_namespace, is_numpy_array

from rfsense.core.types import AnyArray
from rfsense.stats.covariance import adjoint, identity_like, reciprocal
from rfsense.stats.training import as_complex

# Smaller jobs end before the compiled kernels would have loaded, and larger matrices suit BLAS and LAPACK.
KERNEL_FROM_NUMBERS = 1 << 17
_KERNEL_FROM_MATRICES = 128
_KERNEL_CHANNELS = 12
_DOT_CHANNELS = 3  # up to here, a dot product for each pair is quicker than a matrix product
_SINGLE_PRECISION_SUM = 4096  # longer sums would lose too many digits
_SINGLE_PRECISION_CONDITION = 1e3  # and so would whitening by a covariance of a larger condition number


def gram(snapshots: AnyArray, in_double: bool = False) -> AnyArray:
    """W for each ``(..., n, m)`` block of snapshots, as ``(..., n, n)`` complex128.

    Short sums of single-precision samples are made in single precision, unless `in_double` is set.
    """
    if in_double:
        snapshots = as_complex(snapshots)
    batch, (n, m) = snapshots.shape[:-2], snapshots.shape[-2:]
    if _suits_kernel(snapshots) and snapshots.size >= KERNEL_FROM_NUMBERS:
        from rfsense.stats.gram_kernels import sum_outer_products

        out = np.zeros((math.prod(batch), n, n), complex)
        sum_outer_products(np.ascontiguousarray(snapshots).reshape(-1, n, m).view(snapshots.real.dtype), out)
        return out.reshape(*batch, n, n)
    xp = array_namespace(snapshots)
    if not xp.isdtype(snapshots.dtype, "complex floating") or m > _SINGLE_PRECISION_SUM:
        snapshots = as_complex(snapshots)
    if n <= _DOT_CHANNELS:
        return as_complex(xp.vecdot(snapshots[..., None, :, :], snapshots[..., None, :]))
    return as_complex(snapshots @ adjoint(snapshots))


def needs_double(covariance: AnyArray) -> bool:
    """Whether whitening by this covariance would magnify the rounding of single-precision sums until it mattered."""
    values = eigenvalues(coherence(covariance))
    return bool(values[-1] > _SINGLE_PRECISION_CONDITION * values[0])


def eigenvalues(matrices: AnyArray, part_of: int = 0) -> AnyArray:
    """The ascending eigenvalues of each ``(..., n, n)`` Gram matrix.

    If they are `part_of` so many matrices, that number decides whether the compiled kernel repays its loading.
    """
    xp = array_namespace(matrices)
    n = matrices.shape[-1]
    if n == 1:
        return xp.real(matrices[..., 0])
    if n == 2:
        first, second = xp.real(matrices[..., 0, 0]), xp.real(matrices[..., 1, 1])
        middle, off = (first + second) / 2, matrices[..., 1, 0]
        reach = xp.sqrt((first - middle) ** 2 + xp.real(off) ** 2 + xp.imag(off) ** 2)
        values = xp.stack([middle - reach, middle + reach], axis=-1)
    elif _suits_kernel(matrices) and max(matrices.size // n**2, part_of) >= _KERNEL_FROM_MATRICES:
        from rfsense.stats.gram_kernels import diagonalise

        values = np.empty(matrices.shape[:-1])
        diagonalise(np.ascontiguousarray(matrices, complex).reshape(-1, n, n), values.reshape(-1, n))
        values.sort(axis=-1)
    else:
        values = xp.linalg.eigvalsh(matrices)
    return xp.where(values < 0, 0.0, values)


def congruence(whitener: AnyArray, matrices: AnyArray) -> AnyArray:
    """The Gram matrices that the snapshots would have had after multiplication by an ``(n, n)`` whitener."""
    xp = array_namespace(matrices)
    right = xp.conj(whitener.mT)
    for _ in range(2):  # two large products are far quicker than many small ones
        rows = xp.reshape(matrices, (-1, matrices.shape[-1])) @ right
        matrices = xp.conj(xp.reshape(rows, matrices.shape).mT)
    return matrices


def powers(matrices: AnyArray) -> AnyArray:
    """The diagonal of each Gram matrix: the energy at each antenna."""
    if isinstance(matrices, np.ndarray):  # called so often that finding the namespace would cost the most
        return matrices.diagonal(axis1=-2, axis2=-1).real
    xp = array_namespace(matrices)
    return xp.real(xp.linalg.diagonal(matrices))


def _suits_kernel(array: AnyArray) -> bool:
    return (
        is_numpy_array(array)
        and 1 < array.shape[-2] <= _KERNEL_CHANNELS
        and array.dtype in (np.complex64, np.complex128)
    )


def _energy(matrices: AnyArray) -> AnyArray:
    return array_namespace(matrices).sum(powers(matrices), axis=-1)


def _max_eigenvalue(matrices: AnyArray) -> AnyArray:
    return eigenvalues(matrices)[..., -1]


def _scaled_max_eigenvalue(matrices: AnyArray) -> AnyArray:
    return _max_eigenvalue(matrices) / _energy(matrices)


def _eigenvalue_ratio(matrices: AnyArray) -> AnyArray:
    values = eigenvalues(matrices)
    # A smallest eigenvalue that is lost in rounding must not make the ratio infinite.
    return values[..., -1] / (values[..., 0] + 1e-17 * values[..., -1])


def _sphericity(matrices: AnyArray) -> AnyArray:
    xp, values = array_namespace(matrices), eigenvalues(matrices)
    return xp.prod(values / xp.mean(values, axis=-1, keepdims=True), axis=-1)


def coherence(matrices: AnyArray) -> AnyArray:
    """Each Gram matrix scaled to a unit diagonal. A silent antenna is coherent with none."""
    xp = array_namespace(matrices)
    scale = xp.sqrt(reciprocal(powers(matrices)))
    scaled = matrices * scale[..., None] * scale[..., None, :]
    identity = identity_like(matrices)
    return xp.where(identity == 1, identity, scaled)


def _hadamard(matrices: AnyArray) -> AnyArray:
    return array_namespace(matrices).prod(eigenvalues(coherence(matrices)), axis=-1)


#: Functions of ``(..., n, n)`` Gram matrices. The first two take noise of unit power.
STATISTICS: dict[str, Callable[[AnyArray], AnyArray]] = {
    "energy": _energy,
    "max-eigenvalue": _max_eigenvalue,
    "scaled-max-eigenvalue": _scaled_max_eigenvalue,
    "eigenvalue-ratio": _eigenvalue_ratio,
    "sphericity": _sphericity,
    "hadamard": _hadamard,
}
