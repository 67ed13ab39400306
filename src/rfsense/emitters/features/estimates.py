"""What the estimators of hardware flaws share: their output, and the score that rejects the data itself."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from rfsense.core.types import Array
from rfsense.signals.series import squared

#: By feature name: the value and its standard error. Angles are in turns.
Estimates: TypeAlias = dict[str, tuple[float, float]]

#: An angle less certain than this, in turns, is not reported.
_VAGUEST_ANGLE = 0.2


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
    return float(np.angle(value)) / (2 * np.pi)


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
    angles = {"image_to_leakage_angle": (image_angle - 2 * leak_angle, np.hypot(image_error, 2 * leak_error))}
    if locked:
        angles["leakage_angle"] = (4 * leak_angle, 4 * leak_error)
        angles["image_angle"] = (2 * image_angle, 2 * image_error)
    sure = {name: (angle % 1, error) for name, (angle, error) in angles.items() if error < _VAGUEST_ANGLE}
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
    def fit(cls, samples: Array) -> "Score":
        """The best score for ``samples`` of unit power."""
        basis = _basis(samples.ravel())
        gram = (basis.conj() @ basis.T).astype(complex) / basis.shape[1]
        slopes = np.array([1.0, 2.0, 0.0])  # the mean of each term's derivative in z
        weights = np.linalg.solve(gram + 1e-4 * np.eye(3), slopes)
        information = float(np.real(slopes @ weights))
        return cls((weights / information).astype(np.complex64), 1 / information)

    def __call__(self, samples: Array) -> Array:
        scores: Array = self.weights @ _basis(samples.ravel())
        return scores.reshape(samples.shape)

    def data_share(self, signal_share: float) -> float:
        """E[ψ·conj(data)] / E|data|², by Stein's lemma: 1 for Gaussian data, 0 once it is explained away."""
        return float(np.clip((self.variance - 1 + signal_share) / signal_share, 0, 1))


def _basis(samples: Array) -> Array:
    conjugate = samples.conj()
    return np.stack([samples, samples * squared(samples), conjugate * conjugate * conjugate])
