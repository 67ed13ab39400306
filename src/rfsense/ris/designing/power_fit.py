"""Each element's contribution to the received signal, from one power reading for each of many patterns."""

from functools import partial

import numpy as np

from rfsense.core.types import Array
from rfsense.ris.designing.estimation import STARTS, minimise
from rfsense.ris.settings import energy
from rfsense.signals.noise import complex_noise

#: Regression is used if it explains this share of what the whole model does, and leaves under so
#: many times as much unexplained.
_LINEAR_SHARE, _DECISIVE = 0.8, 3.0
#: The ridge penalty on each element, with the mean power scaled to 1.
_RIDGE = 0.02
#: One reading in so many is held out, to test the fit.
_HOLD_OUT = 8


def estimate_from_powers(patterns: Array, powers: Array) -> tuple[Array, complex, float]:
    """Fit power = |d + φ·c|² + floor to one power reading per pattern φ, with no knowledge of G or h.

    Beside a strong direct path the readings hardly show the part of c that is in quadrature with it, and a fit
    fills that part with noise. So if amplitudes linear in φ fit nearly as well, that regression is used.

    Returns the cascaded channel c, the direct path d, and the share of the variance that the fit explained in
    the readings that were held out, before it had seen those.
    """
    scale, elements = powers.mean(), patterns.shape[1]
    centre = patterns.mean()  # what all states have in common acts as a direct path
    spread = energy(patterns - centre).mean() ** 0.5
    readings = _Readings((patterns - centre) / spread, np.sqrt(powers / scale))

    # Each model is fitted without the held-out readings first, and then to all.
    seen = np.arange(len(powers)) % _HOLD_OUT != _HOLD_OUT - 1
    flat = np.r_[np.zeros(elements, complex), readings.amplitudes.mean(), 0]
    trial_line = minimise(partial(readings.line_loss, seen), [flat])
    trial_model = minimise(partial(readings.model_loss, seen), _starts(trial_line))
    line = minimise(partial(readings.line_loss, True), [trial_line])
    model = minimise(partial(readings.model_loss, True), [trial_model])

    if readings.is_linear(line, model):
        best, predicted = line, readings.line(trial_line)
    else:
        best, predicted = model, readings.model(trial_model)[1]
    explained = 1 - np.mean((predicted - readings.amplitudes)[~seen] ** 2) / np.var(readings.amplitudes)
    cascade = best[:-2] * scale**0.5 / spread
    return cascade, complex(best[-2] * scale**0.5 - centre * cascade.sum()), float(explained)


def _starts(line: Array) -> Array:
    """One start near the regression, and others at random with half of the power in the floor."""
    starts = complex_noise(np.random.default_rng(0), (STARTS + 1, len(line)), 0.01)
    starts[:, -1] = 0.7
    starts[0] += line
    starts[0, -1] = 0.1
    return starts


class _Readings:
    """Two models of the amplitudes read with scaled patterns. Their unknowns are c, d and the root of the floor.

    A loss gives its value over the readings `used`, and its derivative by the conjugate unknowns.
    """

    def __init__(self, patterns: Array, amplitudes: Array) -> None:
        self.amplitudes = amplitudes
        self._probes = np.column_stack([patterns, np.ones(len(patterns))])
        self._ridge = np.r_[np.full(patterns.shape[1], _RIDGE), 0, 0]

    def model(self, unknowns: Array) -> tuple[Array, Array]:
        """The signal d + φ·c, and the amplitude that it gives with the floor."""
        signal = self._probes @ unknowns[:-1]
        return signal, np.sqrt(abs(signal) ** 2 + abs(unknowns[-1]) ** 2 + 1e-12)

    def line(self, unknowns: Array) -> Array:
        """The amplitude if d is real and strong."""
        return np.asarray((self._probes @ unknowns[:-1]).real)

    def model_loss(self, used: Array | bool, unknowns: Array) -> tuple[float, Array]:
        signal, predicted = self.model(unknowns)
        error = (predicted - self.amplitudes) * used
        pull = error / predicted
        gradient = np.append(((pull * signal).conj() @ self._probes).conj(), pull.sum() * unknowns[-1])
        return self._penalised(error, gradient, unknowns)

    def line_loss(self, used: Array | bool, unknowns: Array) -> tuple[float, Array]:
        error = (self.line(unknowns) - self.amplitudes) * used
        return self._penalised(error, np.append((error @ self._probes).conj(), 0), unknowns)

    def is_linear(self, line: Array, model: Array) -> bool:
        """Whether the fitted `line` explains the readings nearly as well as the fitted `model`."""
        patterns = self._probes[:, :-1]
        elements = patterns.shape[1]
        # With two states, the regression has one real number for each element instead of two.
        is_binary = abs(np.mean(patterns**2)) > 0.99 * np.mean(abs(patterns) ** 2)
        by_line = self._unexplained(self.line(line), (1 if is_binary else 2) * elements + 1)
        by_model = self._unexplained(self.model(model)[1], 2 * elements + 2)
        return 1 - by_line > _LINEAR_SHARE * (1 - by_model) and by_line < _DECISIVE * by_model

    def _unexplained(self, predicted: Array, fitted: int) -> float:
        """The share of the variance that a fit of so many real numbers to all the readings leaves."""
        freedom = max(len(predicted) - fitted, 1)
        return float(energy(predicted - self.amplitudes) / freedom / np.var(self.amplitudes))

    def _penalised(self, error: Array, gradient: Array, unknowns: Array) -> tuple[float, Array]:
        return float(energy(error) + self._ridge @ abs(unknowns) ** 2), gradient + self._ridge * unknowns
