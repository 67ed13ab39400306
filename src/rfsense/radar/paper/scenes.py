"""The four scenes of Rekavandi's section 5: five channels, a rank-2 signal and a rank-1 interferer."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array, Seed
from rfsense.core.units import from_db
from rfsense.signals.noise import complex_noise
from rfsense.signals.steering_vectors import steering
from rfsense.stats.covariance import Estimator

CHANNELS = 5
SNR_DB = 8.0
SIGNAL = steering(CHANNELS, [-0.10, -0.15]) / CHANNELS**0.5  # H, eq. 27 and 28
INTERFERENCE = steering(CHANNELS, [0.0]) / CHANNELS**0.5  # B, eq. 29
_BASE = 0.44


@dataclass(frozen=True)
class PaperScene:
    """Training vectors in groups of their own noise power, and a test vector of yet another.

    Attributes:
        groups: How many training vectors each group holds.
        powers: Each group's σ².
        test_power: The test cell's σ².
        epsilon: The ε that the paper gives its detector here.
        mismatch: α, the weight of the correlated part of the test cell's covariance.

    >>> test, training = PAPER_SCENES["partially-homogeneous"].draw(100, seed=0)
    >>> test.shape, training.shape
    ((100, 5), (100, 5, 40))
    """

    groups: tuple[int, ...]
    powers: tuple[float, ...]
    test_power: float
    epsilon: float = 0.0
    mismatch: float = 0.0

    @property
    def covariance(self) -> Array:
        """σ²·R of the test cell's noise."""
        lags = np.abs(np.subtract.outer(np.arange(CHANNELS), np.arange(CHANNELS)))
        shape: Array = _BASE * np.eye(CHANNELS) + self.mismatch * 0.95**lags
        return self.test_power * (shape / np.linalg.norm(shape) if self.mismatch else shape)

    @property
    def estimator(self) -> Estimator:
        """The weighted covariance of eq. 9 and 16, told this scene's groups."""
        return Estimator(robust=True, groups=self.groups)

    def target(self, snr_db: float = SNR_DB) -> Array:
        """Hθ, with θ along (1, 1) and the whitened energy ``snr_db``."""
        echo = SIGNAL.sum(axis=-1)
        whitened = np.vdot(echo, np.linalg.solve(self.covariance, echo)).real
        return np.asarray(echo * np.sqrt(from_db(snr_db) / whitened))

    def draw_test(self, shape: tuple[int, ...], seed: Seed = None) -> Array:
        """Target-free ``(*shape, N)`` test vectors: noise, and an interferer as strong as it."""
        rng = np.random.default_rng(seed)
        noise = complex_noise(rng, (*shape, CHANNELS)) @ np.linalg.cholesky(self.covariance).T
        return np.asarray(noise + complex_noise(rng, (*shape, 1), self.test_power) * INTERFERENCE[:, 0])

    def draw(self, trials: int, seed: Seed = None, snr_db: float = -np.inf) -> tuple[Array, Array]:
        """``(trials, N)`` test vectors, by default target-free, and ``(trials, N, K)`` training data."""
        rng = np.random.default_rng(seed)
        training = complex_noise(rng, (trials, CHANNELS, sum(self.groups)), _BASE)
        training *= np.sqrt(np.repeat(self.powers, self.groups))
        return self.draw_test((trials,), rng) + self.target(snr_db), training


PAPER_SCENES = {
    "homogeneous": PaperScene((500,), (5,), 5),
    "partially-homogeneous": PaperScene((40,), (5,), 20),
    "non-stationary": PaperScene((250, 250), (5, 15), 30),
    "heterogeneous": PaperScene((250, 250), (5, 15), 30, epsilon=0.2, mismatch=2),
}
"""The four scenes of Rekavandi's paper, by name. Each can `draw` test and training vectors."""
