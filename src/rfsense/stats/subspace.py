"""Energies of whitened vectors in a subspace: what every subspace detector is a function of."""

from dataclasses import dataclass

from array_api_compat import array_namespace

from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray
from rfsense.stats.covariance import adjoint, energy, reciprocal

#: A vector that keeps less than this share of its energy after projection lies in the subspace.
DEPENDENT = 1e-20


@dataclass(frozen=True)
class Energies:
    """A test vector's energy after whitening, and after projecting out the whitened interference.

    Attributes:
        total: All of it: yᴴR⁻¹y when there is no interference.
        signal: Its part in the signal subspace: |sᴴR⁻¹y|² / sᴴR⁻¹s for one steering vector s.
        valid: False for a cell whose training data is singular; its energies are NaN.
    """

    total: AnyArray
    signal: AnyArray
    valid: AnyArray


def project_out(vectors: AnyArray, basis: AnyArray | None) -> AnyArray:
    """Remove from ``(..., N, M)`` vectors their part along orthonormal columns."""
    return vectors if basis is None else vectors - basis @ (adjoint(basis) @ vectors)


def _unit_columns(vectors: AnyArray, basis: AnyArray | None) -> AnyArray:
    """Each column's direction outside ``basis``, or zero if it has none."""
    xp = array_namespace(vectors)
    outside = project_out(vectors, basis)
    left = energy(outside)
    left = xp.where(left > DEPENDENT * energy(vectors), left, 0.0)
    return outside * xp.sqrt(reciprocal(left))[..., None, :]


def extend_basis(basis: AnyArray | None, vectors: AnyArray) -> AnyArray:
    """Append to orthonormal columns (or to none) one more for each of ``vectors``, by Gram–Schmidt."""
    xp = array_namespace(vectors)
    for column in range(vectors.shape[-1]):
        unit = _unit_columns(vectors[..., column : column + 1], basis)
        if basis is not None:
            unit = xp.concat([xp.broadcast_to(basis, (*unit.shape[:-1], basis.shape[-1])), unit], axis=-1)
        basis = unit
    return basis


def check_subspaces(signal: AnyArray, interference: AnyArray | None, spare: int = 0) -> None:
    """Refuse columns that depend on each other, or that leave fewer than ``spare`` channels for the noise."""
    xp = array_namespace(signal)
    rank = signal.shape[-1] + (0 if interference is None else interference.shape[-1])
    if rank + spare > signal.shape[-2]:
        raise InputError(
            f"the signal and interference subspaces have {rank} columns in all, and {signal.shape[-2]} "
            f"channels allow this detector {signal.shape[-2] - spare}; give fewer, or use scan=True"
        )
    nulls = None if interference is None else extend_basis(None, interference)
    if not xp.all(energy(extend_basis(nulls, signal)) > 0.5):
        raise InputError(
            "a signal or interference vector is zero, NaN or a mix of the others; give independent ones"
        )


def subspace_energies(
    test: AnyArray, signal: AnyArray, interference: AnyArray | None = None, *, scan: bool = False
) -> AnyArray:
    """Split already whitened ``(..., N, M)`` test vectors, giving ``(..., M, 1 + subspaces)``.

    The last axis holds the total, then the part in the span of ``signal`` or, with ``scan``, along each
    of its columns.
    """
    xp = array_namespace(test)
    nulls = None if interference is None else extend_basis(None, interference)
    test = project_out(test, nulls)
    basis = _unit_columns(signal, nulls) if scan else extend_basis(nulls, signal)[..., -signal.shape[-1] :]
    amounts = adjoint(test) @ basis
    parts = energy(amounts[..., None] if scan else amounts[..., None, :], -1)
    return xp.concat([xp.broadcast_to(energy(test)[..., None], (*parts.shape[:-1], 1)), parts], axis=-1)
