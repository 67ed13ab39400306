"""What is known of the receiver's noise, and whitening by it (eq. 5)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from rfsense.core.checks import check_positive
from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.noise.blocks import Blocks, reference_pieces
from rfsense.recordings.opening import RecordingLike, as_recording
from rfsense.recordings.recording import Recording
from rfsense.recordings.stores import whole
from rfsense.ris.designing.optimisation import dominant_mode
from rfsense.ris.inputs import antennas_of, read_snapshots, read_values
from rfsense.ris.settings import energy, unit
from rfsense.stats.gram import congruence, gram, needs_double
from rfsense.stats.whitening import inverse_root

if TYPE_CHECKING:  # these load SciPy, which a design from known channels does without
    from rfsense.noise import model as learning
    from rfsense.noise.gain import Baseline

#: A recording with the transmitter silent, the noise covariance, or the power of white noise.
NoiseLike: TypeAlias = RecordingLike | float
#: A reference needs this many snapshots for each antenna.
LEAST_SNAPSHOTS_PER_ANTENNA = 8
#: A reference is studied in pieces of about the length of a test, within these bounds.
_SHORTEST_PIECE, _LONGEST_PIECE = 32, 1024
#: If this share of those pieces is noise, the rest of the reference is trusted too.
_CLEAN = 0.99
#: Whitening that amplifies an antenna's power this much is left with rounding error alone.
_MOST_GAIN = 1e10


@dataclass(frozen=True)
class Noise:
    """A whitener W with W·Rn·Wᴴ = I. From a recording, also the `model` and `baseline` that were learnt.

    Attributes:
        snapshots: The independent snapshots that Rn was estimated from; None if it is known.
    """

    whitener: Array
    snapshots: float | None = None
    model: learning.Noise | None = None
    baseline: Baseline | None = None
    warnings: tuple[str, ...] = ()

    @property
    def widening(self) -> float:
        """How many snapshots have the effective sample size of one in white Gaussian noise."""
        return self.baseline.widening if self.baseline else 1.0

    @cached_property
    def covariance(self) -> Array:
        """Rn."""
        root = np.linalg.inv(self.whitener)
        return np.asarray(root @ root.conj().T)

    def gram(self, snapshots: Array) -> Array:
        """Σ y·yᴴ of (..., antennas, snapshots), after filtering in time."""
        blocks = snapshots.reshape(-1, *snapshots.shape[-2:])
        matrices = self.model.gram(blocks) if self.model else gram(blocks, self._needs_double)
        return np.asarray(matrices.reshape(*snapshots.shape[:-1], -1))

    def scatter(self, snapshots: Array) -> Array:
        """The same after whitening across antennas too."""
        return np.asarray(congruence(self.whitener, self.gram(snapshots)))

    @cached_property
    def _needs_double(self) -> bool:
        return needs_double(self.covariance)

    def combiner(self, channel: Array) -> Array:
        """Unit weights on whitened snapshots that hear the most of `channel` (..., antennas, elements)."""
        if self.snapshots is None:
            return dominant_mode(self.whitener @ channel)
        # Choosing after an estimated whitening would favour the directions whose noise it underrates.
        return unit(dominant_mode(channel) @ self.whitener.T)


def as_noise(noise: NoiseLike, antennas: int | None, block: int = _LONGEST_PIECE) -> Noise:
    """Noise from its power on each antenna, its covariance, or a recording with the transmitter silent.

    A recording is studied in pieces of up to `block` snapshots, like those that will be tested.
    """
    if isinstance(noise, Real):
        check_positive(float(noise), "the noise power")
        return Noise(np.eye(antennas or 1) / complex(math.sqrt(noise)))
    if isinstance(noise, np.ndarray) and noise.ndim == 2 and len(noise) == noise.shape[1]:
        return _from_square(read_values(noise, "`noise`"), antennas)
    recording = as_recording(noise)
    if recording.store.shape == (2, 2):  # a real covariance, which looks like two I/Q pairs
        return _from_square(whole(recording.store), antennas)
    if recording.ndim == 2 and recording.shape[0] == recording.shape[1]:
        return _from_square(read_values(recording, "`noise`"), antennas)
    reference = read_snapshots(recording, "`noise`")
    _check_antennas(antennas_of(reference), antennas)
    return _from_reference(reference, min(max(block, _SHORTEST_PIECE), _LONGEST_PIECE))


def _check_antennas(found: int, antennas: int | None) -> None:
    if antennas not in (None, found):
        raise InputError(
            f"`noise` has {found} antennas where the rest has {antennas}; give the same receiver's "
            "covariance, or its noise as (antennas, snapshots)"
        )


def _check_length(snapshots: float, antennas: int) -> None:
    if snapshots < (least := LEAST_SNAPSHOTS_PER_ANTENNA * antennas):
        raise InputError(
            f"the noise reference is too short: {snapshots:.0f} usable snapshots for {antennas} antennas; "
            f"give at least {least}, and better several times the snapshots of a test"
        )


def _from_square(covariance: Array, antennas: int | None) -> Noise:
    _check_antennas(len(covariance), antennas)
    if np.abs(covariance - covariance.conj().T).max() > 1e-5 * np.abs(covariance).max():
        raise InputError(
            "`noise` is square but not Hermitian, so it is no covariance, and as a recording it is too "
            f"short; give at least {LEAST_SNAPSHOTS_PER_ANTENNA * len(covariance)} snapshots"
        )
    return Noise(_whitener(covariance.astype(complex)))


def _from_reference(reference: Recording, block: int) -> Noise:
    from rfsense.noise.diagnostics import about_reference
    from rfsense.noise.model import learn_reference

    blocks = Blocks(reference)
    _check_length(blocks.captures * blocks.samples, blocks.antennas)
    pieces = reference_pieces(blocks, block)
    model, baseline = learn_reference(pieces)
    covariance, count, length = model.covariance, model.snapshots, pieces.shape[-1]
    available = blocks.count(length) or 0
    if available > len(pieces) and model.kept.mean() > _CLEAN:
        count = available * length
        covariance = np.asarray(sum(model.gram(part).sum(axis=0) for part in blocks.chunks(length))) / count
    warnings = [*reference.warnings, *about_reference(pieces, model, baseline.wander > 0)]
    snapshots = max(count / baseline.widening, 4 * blocks.antennas)
    return Noise(_whitener(covariance), snapshots, model, baseline, tuple(warnings))


def _whitener(covariance: Array) -> Array:
    fault = InputError(
        "the noise covariance is singular or not positive definite, as when an antenna is dead or a copy of "
        "another; leave that antenna out of every input"
    )
    try:
        whitener: Array = inverse_root(covariance)
    except InputError:
        raise fault from None
    if np.max(energy(whitener.T) * covariance.diagonal().real) > _MOST_GAIN:
        raise fault
    return whitener
