"""What the estimators of hardware flaws share: their output, and the score that rejects the data itself."""

import cmath
import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array

#: By feature name: the value and its standard error. Angles are in turns.
Estimates: TypeAlias = dict[str, tuple[float, float]]

#: An angle less certain than this, in turns, is not reported.
VAGUEST_ANGLE = 0.2
#: The mean of the derivative in z of each term of a `Score`.
_SLOPES = np.array([1, 2, 0], complex)


@dataclass(frozen=True)
class Phasor:
    """A complex estimate and the standard deviation of its error, both components together."""

    value: complex
    error: float

    @property
    def size(self) -> tuple[float, float]:
        """The magnitude, less the share that noise adds to it, and its error."""
        return max(abs(self.value) ** 2 - self.error**2 / 2, 0) ** 0.5, self.error / 2**0.5

    @property
    def angle(self) -> tuple[float, float]:
        """The angle in turns, and its error."""
        return turns(self.value), self.error / (2**0.5 * 2 * np.pi * max(self.size[0], 1e-12))


def turns(value: complex) -> float:
    """The angle of ``value`` in turns, within ±0.5."""
    return cmath.phase(value) / math.tau


def tone(frequency: float, length: int) -> Array:
    """``exp(2πi·frequency·n)`` in single precision, as an outer product: far fewer exponentials."""
    fine = np.exp(2j * np.pi * frequency * np.arange(64)).astype(np.complex64)
    coarse = np.exp(2j * np.pi * frequency * np.arange(0, length, 64)).astype(np.complex64)
    return np.outer(coarse, fine).ravel()[:length]


def modulator_flaws(leakage: Phasor, image: Phasor, locked: bool) -> Estimates:
    """Describe carrier leakage and IQ imbalance in terms that the carrier's unknown phase cannot change.

    A phase φ turns the leakage by φ and the image by 2φ, so image·conj(leakage)² keeps its angle. When the
    receiver is ``locked`` to the constellation, φ is a whole number of quarter turns and two more angles hold.
    """
    (leak_angle, leak_error), (image_angle, image_error) = leakage.angle, image.angle
    angles = {
        "image_to_leakage_angle": (image_angle - 2 * leak_angle, math.hypot(image_error, 2 * leak_error))
    }
    if locked:
        angles["leakage_angle"] = (4 * leak_angle, 4 * leak_error)
        angles["image_angle"] = (2 * image_angle, 2 * image_error)
    sure = {name: (angle % 1, error) for name, (angle, error) in angles.items() if error < VAGUEST_ANGLE}
    return {"leakage": leakage.size, "image": image.size, **sure}


@dataclass(frozen=True)
class Score:
    """ψ(z) = a·z + b·z|z|² + c·conj(z)³: what is left of a sample once the modulation is explained away.

    Averaging z finds a small flaw only under the noise of the data itself. Of all cubics that pass a small
    shift of z unchanged, ψ has the least power, so averaging ψ finds the same flaw under less. For Gaussian
    data ψ = z; for PSK and FSK only the receiver's noise remains. No constellation has to be named.
    """

    weights: Array
    variance: float

    @classmethod
    def fit(cls, samples: Array, columns: Array | None = None) -> "Score":
        """The best score for ``samples`` of unit power, or for some ``columns`` of a table of them."""
        table = np.ascontiguousarray(samples, np.complex64).reshape(-1, samples.shape[-1])
        gram = _gram(table, np.ones(table.shape[1], bool) if columns is None else columns)
        weights = np.linalg.solve(gram, _SLOPES)
        information = float((_SLOPES @ weights).real)
        return cls((weights / information).astype(np.complex64), 1 / information)

    def __call__(self, samples: Array) -> Array:
        return _apply(np.ascontiguousarray(samples, np.complex64).ravel(), self.weights).reshape(
            samples.shape
        )

    def data_share(self, signal_share: float) -> float:
        """E[ψ·conj(data)] / E|data|², by Stein's lemma: 1 for Gaussian data, 0 once it is explained away."""
        return float(np.clip((self.variance - 1 + signal_share) / signal_share, 0, 1))


@kernel
def _gram(table: Array, columns: Array) -> Array:
    """The mean products of the score's three terms, with a slight ridge. They follow from five moments."""
    second = fourth = sixth = count = 0.0
    turned = turned_sixth = 0j
    for row in range(len(table)):
        for k in range(len(columns)):
            value = table[row, k] * np.float32(columns[k])
            power, square = value.real * value.real + value.imag * value.imag, value * value
            raised = (square * square).conjugate()
            second, fourth, sixth = second + power, fourth + power * power, sixth + power * power * power
            turned, turned_sixth, count = turned + raised, turned_sixth + raised * power, count + columns[k]
    gram = np.empty((3, 3), np.complex128)
    gram[0, 0], gram[1, 1], gram[2, 2] = second / count + 1e-4, sixth / count + 1e-4, sixth / count + 1e-4
    gram[0, 1], gram[0, 2], gram[1, 2] = fourth / count, turned / count, turned_sixth / count
    gram[1, 0], gram[2, 0], gram[2, 1] = gram[0, 1], gram[0, 2].conjugate(), gram[1, 2].conjugate()
    return gram


@kernel
def _apply(samples: Array, weights: Array) -> Array:
    scores, (linear, cubic, mirrored) = np.empty_like(samples), (weights[0], weights[1], weights[2])
    for n in range(len(samples)):
        value = samples[n]
        power = value.real * value.real + value.imag * value.imag
        scores[n] = (linear + cubic * power) * value + mirrored * (value * value * value).conjugate()
    return scores
