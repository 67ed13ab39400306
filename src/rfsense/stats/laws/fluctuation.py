"""Signal models, and the detection probability of a Gamma or Beta-prime statistic under each.

A signal adds J to the shape of the Gamma variable that noise alone would give. J is Poisson, with the
signal's total SNR as its mean; a total SNR that is itself Gamma distributed, as in every Swerling case,
makes J negative binomial. Each Pd below is the false-alarm rate plus a sum of positive terms in J.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rfsense.core.checks import choose
from rfsense.core.errors import InputError
from rfsense.stats.special import Floats, log_beta_prime_tail, log_poisson

# The shape of the total SNR's Gamma law is the first number plus the second times the pulses integrated.
_SHAPES = {
    "constant": (math.inf, 0),
    "gaussian": (0, 1),
    "swerling0": (math.inf, 0),
    "swerling1": (1, 0),
    "swerling2": (0, 1),
    "swerling3": (2, 0),
    "swerling4": (0, 2),
}


def snr_shape(signal: str, pulses: float) -> float:
    """The shape of the Gamma law of the SNR summed over `pulses`; infinite if it does not fluctuate."""
    per_scan, per_pulse = choose(signal, _SHAPES, "signal")
    return per_scan + per_pulse * pulses


@dataclass(frozen=True)
class Target:
    """A signal whose total SNR is Gamma distributed, of the given mean and shape."""

    snr: float
    shape: float

    def gamma_tail(self, n: float, x: ArrayLike) -> Floats:
        """P(statistic > x) for a statistic that is Gamma(n) in noise."""
        x = np.asarray(x, dtype=float)
        if self.shape == n:
            return np.asarray(special.gammaincc(n, x / (1 + self.snr / n)))
        # Q(n + j + 1, x) − Q(n + j, x) is the Poisson(x) probability of n + j, so only j near x − n count.
        flat = x.ravel()
        reach = 12 * np.sqrt(flat) + 30
        first = np.floor(np.maximum(flat - n - reach, 0))
        # Far from j = 0 the terms vary slowly, and every few of them give the sum to full precision.
        stride = np.maximum(np.floor(np.sqrt(first) / 2), 1)
        counts = np.ceil((np.maximum(flat - n, 0) + reach - first) / stride).astype(int)
        owner = np.repeat(np.arange(flat.size), counts)
        j = first[owner] + stride[owner] * (np.arange(owner.size) - (np.cumsum(counts) - counts)[owner])
        terms = np.exp(log_poisson(n + j, flat[owner])) * self._exceeds(j, 1.0)
        gain = stride * np.bincount(owner, terms, flat.size)
        return np.asarray(special.gammaincc(n, x) + gain.reshape(x.shape))

    def beta_prime_tail(self, a: float, b: float, x: ArrayLike, loss: ArrayLike = 1.0) -> Floats:
        """P(statistic > x) for a ratio of Gamma(a) to Gamma(b) in noise, with the SNR scaled by `loss`.

        This is Kelly's finite sum: P(I < a + J), with I ~ Binomial(a + b − 1, x / (1 + x)) and the mean of
        J divided by 1 + x.
        """
        if a % 1 or b % 1:
            raise InputError("a detection probability needs whole numbers of samples; round `n` and `k`")
        x = np.clip(x, 1e-300, 1e300)
        trials, column = a + b - 1, x[..., None]
        mean = trials * float(np.max(x / (1 + x)))
        i = np.arange(a, min(trials, max(mean, a) + 12 * math.sqrt(mean) + 30) + 1)
        log_choose = -special.betaln(i + 1, trials - i + 1) - math.log(trials + 1)
        binomial = np.exp(log_choose - i * np.log1p(1 / column) - (trials - i) * np.log1p(column))
        exceeds = self._exceeds(i - a, np.asarray(loss)[..., None] / (1 + column))
        return np.asarray(np.exp(log_beta_prime_tail(a, b, x)) + (binomial * exceeds).sum(axis=-1))

    def _exceeds(self, j: ArrayLike, scale: Floats | float) -> Floats:
        """P(J > j) when the mean SNR is multiplied by `scale`."""
        mean, above = self.snr * scale, np.add(j, 1.0)
        if math.isinf(self.shape):
            return np.asarray(special.gammainc(above, mean))
        if np.max(mean) < 1e4 * self.shape:
            return np.asarray(special.betainc(above, self.shape, mean / (mean + self.shape)))
        return np.asarray(special.betaincc(self.shape, above, self.shape / (mean + self.shape)))
