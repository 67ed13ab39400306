"""Maximum-likelihood estimates of the transmitter's channel from phase-1 data that is already whitened."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from rfsense.core.parallel import single_threaded
from rfsense.core.types import Array
from rfsense.ris.designing.optimisation import dominant_mode
from rfsense.ris.settings import energy, unit
from rfsense.signals.noise import complex_noise

_STARTS = 3
#: Regression is used if it explains this share of what the whole model does, and leaves under so
#: many times as much unexplained.
_LINEAR_SHARE, _DECISIVE = 0.8, 3.0

Loss = Callable[[Array], tuple[float, Array]]


def estimate_jointly(
    channel: Array, patterns: Array, covariances: Array, snapshots: int
) -> tuple[Array, Array]:
    """Estimate h and the direct path with the whole surface on, from one covariance per diagonal pattern.

    Pattern k is received as s = d + G·diag(φ_k)·h times an unknown Gaussian symbol. All patterns share h, so
    the phases between groups, which the group-wise estimate loses, are found. Both results include the
    transmitter's amplitude.
    """
    antennas, elements = channel.shape
    excess = np.trace(covariances, axis1=1, axis2=2).real.mean() - antennas
    excess = max(excess, (antennas / (snapshots * len(patterns))) ** 0.5)
    # Unknowns are scaled to a unit Gaussian prior; the direct path may be as strong as the reflected one.
    spread = (excess / (abs(patterns) ** 2 @ energy(channel.T)).mean()) ** 0.5
    scaled, direct_spread = channel * spread, (excess / antennas) ** 0.5

    def loss(unknowns: Array) -> tuple[float, Array]:
        signal = direct_spread * unknowns[elements:] + patterns @ (scaled * unknowns[:elements]).T
        heard, total = (covariances @ signal[..., None])[..., 0], 1 + energy(signal)
        captured = np.vecdot(signal, heard).real / total
        slope = snapshots * (signal * (1 + captured)[:, None] - heard) / total[:, None]
        gradient = [
            (scaled * (slope.conj().T @ patterns)).sum(axis=0).conj(),
            direct_spread * slope.sum(axis=0),
        ]
        value = snapshots * (np.log(total) - captured).sum()  # eq. 8, summed over the patterns
        return value + float(energy(unknowns)), np.concatenate(gradient) + unknowns

    rng = np.random.default_rng(0)
    first = _minimise(loss, complex_noise(rng, (_STARTS, elements + antennas), 0.1))
    # Real patterns give the dominant mode the same power for a cascade and its conjugate: try the twin too.
    twin = first.conj()
    twin[:elements] *= np.exp(-2j * np.angle(dominant_mode(channel).conj() @ channel))
    twin[elements:] = 0
    best = _minimise(loss, [first, twin])
    return best[:elements] * spread, best[elements:] * direct_spread


def estimate_from_powers(patterns: Array, powers: Array) -> tuple[Array, complex, float]:
    """Fit power = |d + φ·c|² + floor to one power reading per pattern φ, with no knowledge of G or h.

    Beside a strong direct path the readings hardly show the part of c that is in quadrature with it, and a fit
    fills that part with noise. So if amplitudes linear in φ fit nearly as well, that regression is used.

    Returns the cascade c, the direct path d, and the share of the variance that the fit explained in every
    eighth reading, before it had seen those.
    """
    scale, elements = powers.mean(), patterns.shape[1]
    amplitudes = np.sqrt(powers / scale)
    centre = patterns.mean()  # what all states have in common acts as a direct path
    spread = energy(patterns - centre).mean() ** 0.5
    probes = np.column_stack([(patterns - centre) / spread, np.ones(len(patterns))])
    ridge = np.r_[np.full(elements, 0.02), 0, 0]  # the unknowns are c, d and the root of the floor

    def predict(unknowns: Array) -> tuple[Array, Array]:
        signal = probes @ unknowns[:-1]
        return signal, np.sqrt(abs(signal) ** 2 + abs(unknowns[-1]) ** 2 + 1e-12)

    def loss(used: Array | bool, unknowns: Array) -> tuple[float, Array]:
        signal, predicted = predict(unknowns)
        error = (predicted - amplitudes) * used
        pull = error / predicted
        gradient = np.append(((pull * signal).conj() @ probes).conj(), pull.sum() * unknowns[-1])
        return float(energy(error) + ridge @ abs(unknowns) ** 2), gradient + ridge * unknowns

    def linear_loss(used: Array | bool, unknowns: Array) -> tuple[float, Array]:
        error = ((probes @ unknowns[:-1]).real - amplitudes) * used
        gradient = np.append((error @ probes).conj(), 0)
        return float(energy(error) + ridge @ abs(unknowns) ** 2), gradient + ridge * unknowns

    def left_over(predicted: Array, fitted: int) -> float:
        """The share of the variance that a fit of so many real numbers to all the readings leaves."""
        return float(energy(predicted - amplitudes) / max(len(powers) - fitted, 1) / np.var(amplitudes))

    seen = np.arange(len(powers)) % 8 != 7
    line = _minimise(partial(linear_loss, seen), [np.r_[np.zeros(elements, complex), amplitudes.mean(), 0]])
    starts = complex_noise(np.random.default_rng(0), (_STARTS + 1, elements + 2), 0.01)
    starts[:, -1] = 0.7
    starts[0] += line
    starts[0, -1] = 0.1
    trial = _minimise(partial(loss, seen), starts)
    best, whole_line = _minimise(partial(loss, True), [trial]), _minimise(partial(linear_loss, True), [line])
    is_binary = abs(np.mean(probes[:, :-1] ** 2)) > 0.99 * np.mean(abs(probes[:, :-1]) ** 2)
    by_model = left_over(predict(best)[1], 2 * elements + 2)
    by_line = left_over((probes @ whole_line[:-1]).real, (1 if is_binary else 2) * elements + 1)
    predicted = predict(trial)[1]
    if 1 - by_line > _LINEAR_SHARE * (1 - by_model) and by_line < _DECISIVE * by_model:
        best, predicted = whole_line, (probes @ line[:-1]).real
    explained = 1 - np.mean((predicted - amplitudes)[~seen] ** 2) / np.var(amplitudes)
    cascade = best[:-2] * scale**0.5 / spread
    return cascade, complex(best[-2] * scale**0.5 - centre * cascade.sum()), float(explained)


def misalignment(estimate: Array, truth: Array) -> Array:
    """1 − |ĥᴴh|² for unit ĥ and h: the error that is left once the unknowable scale and phase are fitted."""
    return np.asarray(1 - abs(np.vecdot(unit(estimate), unit(truth))) ** 2)


def _minimise(loss: Loss, starts: Iterable[Array]) -> Array:
    """The lowest of the local minima; `loss` returns its value and its derivative by the conjugate."""
    from scipy.optimize import minimize

    def real_loss(parts: Array) -> tuple[float, Array]:
        value, gradient = loss(parts.view(complex))
        return value, 2 * gradient.view(float)

    options = {"maxiter": 300, "ftol": 1e-7}
    # The steps alternate between NumPy's BLAS and SciPy's, whose threads would compete for the cores.
    with single_threaded("blas"):
        fits = [
            minimize(real_loss, x.view(float), jac=True, method="L-BFGS-B", options=options) for x in starts
        ]
    return np.asarray(min(fits, key=lambda fit: fit.fun).x.view(complex))
