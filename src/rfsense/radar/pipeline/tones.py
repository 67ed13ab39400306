"""Whether a strong cell holds a few tones, as targets make it, or an impulse or a burst of noise.

Real spiky clutter has glitches, as where a receiver clips, that are too rare for any fitted tail. They fill the
whole band. In a short block two targets fill it too, so the two are told apart by what a fit of tones leaves.
"""

import numpy as np

from rfsense.core.types import Array
from rfsense.signals.steering_vectors import frequency_grid, steering
from rfsense.stats.whitening import whitening_matrix

_OVERSAMPLING, _ROUNDS = 32, 3
_PULSES_PER_TONE = 4
_TRAINING_CELLS, _CHUNK = 512, 256


def residual_levels(blocks: Array, chosen: Array) -> tuple[Array, float]:
    """What a few tones leave of the `chosen` of ``(cells, pulses)`` `blocks`, and its degrees of freedom.

    The level is the whitened energy in each of those, over that of a typical cell.
    """
    pulses = blocks.shape[1]
    training = blocks[:: 1 + len(blocks) // _TRAINING_CELLS].T.astype(complex)
    whitener = whitening_matrix(training, "tyler", strict=False)
    tones = max(pulses // _PULSES_PER_TONE, 1)
    freedom = pulses - 1.5 * tones  # each tone takes an amplitude and a frequency
    if not np.isfinite(whitener).all():
        return np.zeros(len(chosen)), freedom
    atoms = whitener @ steering(pulses, frequency_grid(_OVERSAMPLING * pulses))
    atoms /= np.linalg.norm(atoms, axis=0)
    white = blocks[chosen] @ whitener.T
    rest = [_left_by(white[start : start + _CHUNK], atoms, tones) for start in range(0, len(white), _CHUNK)]
    return np.concatenate(rest) / freedom, freedom


def _left_by(vectors: Array, atoms: Array, tones: int) -> Array:
    """The energy that the best `tones` of the unit `atoms` leave. Each in turn is chosen again, given the others."""
    picked: list[Array] = []
    for _ in range(_ROUNDS * tones):
        if len(picked) == tones:
            del picked[0]
        rest, room = vectors, np.ones(1)
        if picked:
            basis = np.linalg.qr(np.stack(picked, axis=-1))[0].conj().mT
            rest = vectors - (basis.conj().mT @ (basis @ vectors[..., None]))[..., 0]
            overlaps = (basis.reshape(-1, len(atoms)) @ atoms).reshape(len(vectors), len(picked), -1)
            room = np.maximum(1 - np.sum(np.abs(overlaps) ** 2, axis=1), 1e-3)
        gains = np.abs(rest @ atoms.conj()) ** 2 / room
        picked.append(atoms.T[gains.argmax(axis=1)])
    return np.asarray(np.maximum(np.sum(np.abs(rest) ** 2, axis=1) - gains.max(axis=1), 0))
