"""The one whitening primitive: given training vectors, whiten these vectors.

Training data is ``(..., N, K)`` or `Windows`; leading axes are cells, each with its own covariance.
Any Array API array works. Batches of small NumPy problems go to a compiled kernel, which releases the
interpreter lock. Singular training data raises an error that names the cause or, with ``strict=False``,
gives NaN for that cell. Tyler's estimator ignores training vectors that are all zero.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device, is_numpy_array

from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray
from rfsense.stats.covariance import Estimator, adjoint, as_estimator, estimate, invert_root, shrinkage_of
from rfsense.stats.subspace import Energies, subspace_energies
from rfsense.stats.training import (
    Windows,
    as_columns,
    as_complex,
    as_training,
    cells_of,
    check_cells,
    refuse_singular,
    stored,
)

# Past these sizes LAPACK is as quick as the kernel.
_KERNEL_CHANNELS = 64
_KERNEL_NUMBERS = 1 << 15
_SHRINKAGE_NUMBERS = 1 << 16


@dataclass(frozen=True)
class _Problem:
    """Checked training data with its estimator, ready for either form of the primitive."""

    training: AnyArray | Windows
    estimator: Estimator

    @classmethod
    def of(cls, training: Any, estimator: str | Estimator) -> "_Problem":
        chosen = as_estimator(estimator)
        return cls(as_training(training, chosen), chosen)

    @property
    def batch(self) -> tuple[int, ...]:
        return tuple(self.training.shape[:-2])

    @property
    def channels(self) -> int:
        return int(self.training.shape[-2])

    def columns(self, values: Any, name: str) -> AnyArray:
        vectors = as_columns(values, name, stored(self.training), self.channels)
        check_cells(vectors, self.batch, name)
        return vectors

    def suits_kernel(self, *vectors: AnyArray) -> bool:
        """Whether to compile. The number of cells has no say, so chunking cannot change an answer."""
        n, k = self.training.shape[-2:]
        return (
            is_numpy_array(stored(self.training))
            and bool(self.batch)
            and self.estimator.groups is None
            and n <= _KERNEL_CHANNELS
            and n * k <= _KERNEL_NUMBERS
            and all(each.shape[:-2] in ((), self.batch) for each in vectors)
        )

    def covariance(self) -> AnyArray:
        cells = cells_of(self.training)
        with np.errstate(invalid="ignore"):
            found = estimate(cells, self.estimator)
        return array_namespace(cells).reshape(found, (*self.batch, self.channels, self.channels))

    def compiled(self, name: str, shape: tuple[int, ...], dtype: type, *arguments: Any) -> AnyArray:
        """Run a kernel whose output has ``shape`` for each cell."""
        from rfsense.stats import whitening_kernels as kernels
        from rfsense.stats.lanes.columns import columns_of

        def describe(vectors: Any) -> Any:
            if isinstance(vectors, Windows):
                return columns_of(vectors.pool, vectors.index)
            return columns_of(vectors) if isinstance(vectors, np.ndarray) else vectors

        cells, estimator = math.prod(self.batch), self.estimator
        out: AnyArray = np.empty((cells, *shape), dtype)
        fit = kernels.Fit(
            describe(self.training),
            cells,
            self.channels,
            self._shrinkages(cells),
            bool(estimator.persymmetric),
            int(estimator.max_iterations) if estimator.robust else 0,
            float(estimator.tolerance),
        )
        getattr(kernels, name)(fit, *map(describe, arguments), out)
        return out.reshape(*self.batch, *shape)

    def _shrinkages(self, cells: int) -> AnyArray:
        if self.estimator.shrinkage != "auto":
            return np.array([float(self.estimator.shrinkage)])
        found = np.empty(cells)
        step = _SHRINKAGE_NUMBERS // math.prod(self.training.shape[-2:])
        for start in range(0, cells, step):
            with np.errstate(invalid="ignore"):
                vectors = cells_of(self.training, start, start + step)
                found[start : start + step] = shrinkage_of(vectors, self.estimator)
        return found

    def whitener(self, strict: bool) -> AnyArray:
        if self.suits_kernel():
            identity = np.eye(self.channels, dtype=complex)
            found = self.compiled("whitened", identity.shape, complex, identity)
        else:
            found = invert_root(self.covariance())
        if strict:
            refuse_singular(
                self.training, array_namespace(found).isfinite(found[..., -1, -1]), self.estimator
            )
        return found

    def refuse_faults(self, finite: AnyArray) -> None:
        """Blame the training data for a result that is not finite, or else the vectors."""
        if not array_namespace(finite).all(finite):
            self.whitener(strict=True)
            raise InputError("the test or steering vectors hold NaN or infinity; remove or repair them")


def estimate_covariance(training: AnyArray | Windows, estimator: str | Estimator = "sample") -> AnyArray:
    """Estimate an invertible ``(..., N, N)`` covariance from zero-mean training vectors.

    ``estimator`` is an `Estimator` or one of ``sample``, ``loaded``, ``shrunk``, ``persymmetric``,
    ``tyler``, ``regularised-tyler`` and ``persymmetric-tyler``.

    Args:
        training: ``(..., N, K)`` or `Windows`: K zero-mean vectors of N channels for each cell.
        estimator: An `Estimator` or its name; ``sample`` by default.

    Returns:
        ``(..., N, N)``, in the array library of the data.

    >>> estimate_covariance(np.array([[1, 1], [2, -2]])).real.round(6).tolist()
    [[1.0, 0.0], [0.0, 4.0]]
    """
    problem = _Problem.of(training, estimator)
    if problem.suits_kernel():
        found = problem.compiled("covariances", (problem.channels,) * 2, complex)
        checked = found
    else:
        found = problem.covariance()
        checked = invert_root(found)
    problem.refuse_faults(array_namespace(found).isfinite(checked[..., -1, -1]))
    return found


def inverse_root(covariance: AnyArray) -> AnyArray:
    """The lower-triangular W with W·R·Wᴴ = I, for a known ``(..., N, N)`` covariance R.

    Args:
        covariance: ``(..., N, N)``, Hermitian and positive definite.

    Returns:
        ``(..., N, N)``.

    >>> inverse_root(np.diag([4.0, 100.0])).real.round(6).tolist()
    [[0.5, 0.0], [0.0, 0.1]]
    """
    covariance = as_complex(covariance)
    xp = array_namespace(covariance)
    if covariance.ndim < 2 or covariance.shape[-1] != covariance.shape[-2]:
        raise InputError(f"a covariance cannot have shape {tuple(covariance.shape)}; give a square matrix")
    fault = InputError(
        "the covariance is not Hermitian and positive definite; check it, or add a diagonal load"
    )
    if xp.any(xp.abs(covariance - adjoint(covariance)) > 1e-5 * xp.max(xp.abs(covariance))):
        raise fault
    try:
        found = invert_root(covariance)
    except np.linalg.LinAlgError:
        raise fault from None
    if not xp.all(xp.isfinite(found)):
        raise fault
    return found


def whitening_matrix(
    training: AnyArray | Windows, estimator: str | Estimator = "sample", *, strict: bool = True
) -> AnyArray:
    """The lower-triangular ``(..., N, N)`` W with W·R·Wᴴ = I, R being estimated from ``training``.

    Args:
        training: ``(..., N, K)`` or `Windows`: K zero-mean vectors of N channels for each cell.
        estimator: An `Estimator` or its name; ``sample`` by default.
        strict: Raise on singular training data, the default, in place of giving NaN for that cell.

    Returns:
        ``(..., N, N)``.

    >>> whitening_matrix(np.array([[1, 1], [2, -2]])).real.round(6).tolist()
    [[1.0, 0.0], [0.0, 0.5]]
    """
    return _Problem.of(training, estimator).whitener(strict)


def whiten(
    vectors: AnyArray,
    training: AnyArray | Windows,
    estimator: str | Estimator = "sample",
    *,
    strict: bool = True,
) -> AnyArray:
    """Whiten ``(..., N, M)`` vectors by the covariance of ``training``.

    Args:
        vectors: ``(..., N, M)``.
        training: ``(..., N, K)`` or `Windows`: K zero-mean vectors of N channels for each cell.
        estimator: An `Estimator` or its name; ``sample`` by default.
        strict: Raise on singular training data, the default, in place of giving NaN for that cell.

    Returns:
        The whitened vectors, ``(..., N, M)``.

    >>> x = np.random.default_rng(0).normal(size=(3, 50)) * [[1], [10], [100]]
    >>> white = whiten(x, x)
    >>> bool(np.allclose(white @ white.conj().T / 50, np.eye(3)))
    True
    """
    problem = _Problem.of(training, estimator)
    vectors = problem.columns(vectors, "the data")
    if problem.suits_kernel(vectors):
        found = problem.compiled("whitened", vectors.shape[-2:], complex, vectors)
    else:
        found = problem.whitener(strict) @ vectors
    if strict:
        problem.refuse_faults(array_namespace(found).isfinite(found[..., -1, :]))
    return found


def whitened_energies(
    test: AnyArray,
    signal: AnyArray,
    training: AnyArray | Windows,
    estimator: str | Estimator = "sample",
    *,
    interference: AnyArray | None = None,
    scan: bool = False,
    strict: bool = True,
) -> Energies:
    """Whiten test vectors and measure their energy in a subspace, in one pass.

    Args:
        test: ``(..., N)``, a vector for each training set, or ``(..., M, N)``, M vectors that share one.
        signal: ``(N,)`` or ``(..., N, p)``: what spans the signal subspace.
        training: ``(..., N, K)`` or `Windows`.
        estimator: As in `estimate_covariance`; ``sample`` by default.
        interference: ``(N,)`` or ``(..., N, t)``: a subspace to ignore in the test vectors; none by default.
        scan: Test each column of ``signal`` alone. ``signal`` of the result then has a last axis with an entry for
            each column, and ``total`` one of length 1. False by default.
        strict: Raise on singular training data, in place of marking the cell not ``valid``; True by default.

    Returns:
        For each test vector, its whitened energy, the part of that in the signal subspace, and whether both exist.

    >>> found = whitened_energies([3, 8], [1, 0], np.array([[1, 1], [2, -2]]))
    >>> round(float(found.total), 6), round(float(found.signal), 6)
    (25.0, 9.0)
    """
    problem = _Problem.of(training, estimator)
    like = stored(problem.training)
    xp = array_namespace(like)
    test = as_complex(test, like)
    if test.ndim < 1 or test.shape[-1] != problem.channels:
        raise InputError(
            f"the test data has shape {tuple(test.shape)}; give (..., {problem.channels} channels)"
        )
    shared = test.ndim == len(problem.batch) + 2
    rows = test if shared else test[..., None, :]
    tests, signal = problem.columns(rows.mT, "the test data"), problem.columns(signal, "the signal subspace")
    nulls = xp.zeros((problem.channels, 0), dtype=test.dtype, device=device(test))
    if interference is not None:
        nulls = problem.columns(interference, "the interference subspace")
    if problem.suits_kernel(tests, signal, nulls):
        rank = 1 if scan else signal.shape[-1]
        shape = (tests.shape[-1], 1 + signal.shape[-1] // rank)
        found = problem.compiled("energies", shape, float, nulls, signal, tests, rank)
    else:
        whitener = problem.whitener(strict)
        white_nulls = None if interference is None else whitener @ nulls
        found = subspace_energies(whitener @ tests, whitener @ signal, white_nulls, scan=scan)
    found = found if shared else found[..., 0, :]
    valid = xp.isfinite(found[..., 0] + found[..., 1])
    if strict:
        problem.refuse_faults(valid)
    if scan:
        return Energies(found[..., :1], found[..., 1:], valid)
    return Energies(found[..., 0], found[..., 1], valid)
