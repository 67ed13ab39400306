"""Maximum-likelihood estimates of the transmitter's channel from phase-1 data that is already whitened."""

from collections.abc import Callable, Iterable

import numpy as np

from rfsense.core.parallel import single_threaded
from rfsense.core.types import Array
from rfsense.ris.designing.optimisation import dominant_mode
from rfsense.ris.settings import energy, unit
from rfsense.signals.noise import complex_noise

#: Random starting points of a fit, since the likelihoods have local optima.
STARTS = 3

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
    first = minimise(loss, complex_noise(rng, (STARTS, elements + antennas), 0.1))
    # Real patterns give the dominant mode the same power for a cascade and its conjugate: try the twin too.
    twin = first.conj()
    twin[:elements] *= np.exp(-2j * np.angle(dominant_mode(channel).conj() @ channel))
    twin[elements:] = 0
    best = minimise(loss, [first, twin])
    return best[:elements] * spread, best[elements:] * direct_spread


def misalignment(estimate: Array, truth: Array) -> Array:
    """1 − |ĥᴴh|² for unit ĥ and h: the error that is left once the unknowable scale and phase are fitted."""
    return np.asarray(1 - abs(np.vecdot(unit(estimate), unit(truth))) ** 2)


def minimise(loss: Loss, starts: Iterable[Array]) -> Array:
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
