"""The law of the energy of several channels, after whitening by an estimated covariance."""

from rfsense.stats.laws.energy import EstimatedEnergy


def hotelling_trace(n: int, m: float, k: float) -> tuple[float, EstimatedEnergy]:
    """A factor for Hotelling's trace(R⁻¹W), and the law of their product.

    W is summed over `m` snapshots of `n` channels, and R is the mean over `k` others. The law is the Beta
    prime with the trace's mean and variance, which is exact for one channel.
    """
    excess = k * (k - n + m) / ((k - n) ** 2 - 1)
    below = 2 + (n * m + 1) / (excess - 1)
    return (k - n) / k * below / (below - 1), EstimatedEnergy(n * m, below)
