"""What is known of the receiver's noise, and whitening by it (eq. 5)."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from rfsense.core.checks import check_positive
from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.noise.blocks import Blocks, reference_pieces
from rfsense.noise.colour import Colour
from rfsense.recordings.opening import as_recording
from rfsense.recordings.recording import Recording
from rfsense.recordings.stores import whole
from rfsense.ris.designing.optimisation import dominant_mode
from rfsense.ris.inputs import antennas_of, read_snapshots, read_values
from rfsense.ris.settings import energy, unit
from rfsense.stats.gram import coherence, congruence, gram
from rfsense.stats.whitening import inverse_root

#: A reference needs this many snapshots for each antenna.
LEAST_SNAPSHOTS_PER_ANTENNA = 8
_LONGEST_PIECE = 1024
_SIGNAL_LIKE = 10
_SINGLE_PRECISION_CONDITION = 30


@dataclass(frozen=True)
class Noise:
    """A filter in time, and a whitener W with W·Rn·Wᴴ = I for the noise that is left.

    Attributes:
        snapshots: the independent snapshots that Rn was estimated from; None if it is known.
        widening: how many snapshots are worth one of white Gaussian noise.
    """

    whitener: Array
    snapshots: float | None = None
    widening: float = 1.0
    colour: Colour = field(default_factory=lambda: Colour(np.ones((1, 1, 1))))
    warnings: tuple[str, ...] = ()

    def scatter(self, snapshots: Array) -> Array:
        """Σ y·yᴴ of (..., antennas, snapshots), after whitening."""
        return np.asarray(congruence(self.whitener, _scatter(snapshots, self.colour, self._needs_precision)))

    @cached_property
    def _needs_precision(self) -> bool:
        """Whether whitening would magnify the rounding of single-precision sums until it mattered."""
        return bool(np.linalg.cond(self.whitener) > _SINGLE_PRECISION_CONDITION)

    def combiner(self, channel: Array) -> Array:
        """Unit weights on whitened snapshots that hear the most of `channel` (..., antennas, elements)."""
        if self.snapshots is None:
            return dominant_mode(self.whitener @ channel)
        # Choosing after an estimated whitening would favour the directions whose noise it underrates.
        return unit(dominant_mode(channel) @ self.whitener.T)


def _scatter(snapshots: Array, colour: Colour, precise: bool = True) -> Array:
    blocks = snapshots.reshape(-1, *snapshots.shape[-2:])
    matrices = gram(colour.whiten(blocks.astype(complex, copy=False) if precise else blocks))
    return np.asarray(matrices.reshape(*snapshots.shape[:-1], -1))


def as_noise(noise: Any, antennas: int | None, block: int = _LONGEST_PIECE) -> Noise:
    """Noise from its power on each antenna, its covariance, or a recording with the transmitter silent.

    A recording is studied in pieces of up to `block` snapshots, like those that will be tested.
    """
    if isinstance(noise, Real):
        check_positive(float(noise), "--noise-power")
        return Noise(np.eye(antennas or 1) / complex(math.sqrt(noise)))
    if isinstance(noise, np.ndarray) and noise.ndim == 2 and len(noise) == noise.shape[1]:
        return _from_square(read_values(noise, "--noise"), antennas)
    recording = as_recording(noise)
    if recording.store.shape == (2, 2):  # a real covariance, which looks like two I/Q pairs
        return _from_square(whole(recording.store), antennas)
    if recording.ndim == 2 and recording.shape[0] == recording.shape[1]:
        return _from_square(read_values(recording, "--noise"), antennas)
    reference = read_snapshots(recording, "--noise")
    _check_antennas(antennas_of(reference), antennas)
    return _from_reference(reference, min(max(block, 32), _LONGEST_PIECE))


def _check_antennas(found: int, antennas: int | None) -> None:
    if antennas not in (None, found):
        raise InputError(
            f"--noise has {found} antennas where the rest has {antennas}; give the same receiver's "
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
            "--noise is square but not Hermitian, so it is no covariance, and as a recording it is too "
            f"short; give at least {LEAST_SNAPSHOTS_PER_ANTENNA * len(covariance)} snapshots"
        )
    return Noise(_whitener(covariance.astype(complex)))


def _from_reference(reference: Recording, block: int) -> Noise:
    from rfsense.noise.model import learn_noise  # loads SciPy, which a plain design does without
    from rfsense.spectrum.sensing.advice import left_out

    blocks = Blocks(reference)
    _check_length(blocks.captures * blocks.samples, blocks.antennas)
    pieces = reference_pieces(blocks, block)
    learnt, length = learn_noise(pieces, in_time=True), pieces.shape[-1]
    # With each filter's leading tap at one, a wideband signal keeps its direction across the antennas.
    lead = learnt.colour.filters[:, -1, -1].real if learnt.colour.order else np.ones(blocks.antennas)
    colour = Colour(learnt.colour.filters / lead[:, None, None])
    covariance, count = learnt.covariance / np.outer(lead, lead), learnt.snapshots
    if learnt.kept.mean() > 0.99 and (available := blocks.count(length) or 0) > len(pieces):
        count = available * length  # the part that was studied is clean, so the rest can be used too
        covariance = (
            np.asarray(sum(_scatter(part, colour).sum(axis=0) for part in blocks.chunks(length))) / count
        )

    snapshots = max(count / learnt.widening, 4 * blocks.antennas)
    warnings = (*reference.warnings, *left_out(pieces, learnt), *_doubts(covariance))
    return Noise(_whitener(covariance), snapshots, learnt.widening, colour, warnings)


def _whitener(covariance: Array) -> Array:
    fault = InputError(
        "the noise covariance is singular or not positive definite, as when an antenna is dead or a copy of "
        "another; leave that antenna out of every input"
    )
    try:
        whitener: Array = inverse_root(covariance)
    except InputError:
        raise fault from None
    if np.max(energy(whitener.T) * covariance.diagonal().real) > 1e10:
        raise fault
    return whitener


def _doubts(covariance: Array) -> tuple[str, ...]:
    values = np.linalg.eigvalsh(coherence(covariance))
    if len(values) > 1 and values[-1] > _SIGNAL_LIKE * values[-2]:
        return (
            "the noise reference comes mostly from one direction, like a signal; "
            "a transmitter that was on while it was recorded is now taken for noise",
        )
    return ()
