import numpy as np
import pytest
from scipy import stats

from rfsense.stats.montecarlo.variates import gammas, white_noise


def assert_follows(sample, law):
    """Counts in bins that reach far into both tails."""
    tail = np.geomspace(1e-5, 0.01, 8)
    shares = np.concatenate([[0], tail, np.linspace(0.02, 0.98, 97), 1 - tail[::-1], [1]])
    counts = np.histogram(sample, law.ppf(shares))[0]
    assert stats.chisquare(counts, np.diff(shares) * sample.size).pvalue > 1e-3


@pytest.mark.slow
def test_noise_is_normal_white_and_circular(rng):
    noise = white_noise(rng, (2, 2_000_000))
    assert_follows(noise.view(float) * np.sqrt(2), stats.norm)
    for product in (noise**2, noise[:, 1:] * noise[:, :-1].conj(), noise[0] * noise[1].conj()):
        assert abs(product.mean()) < 3e-3


@pytest.mark.parametrize("shape", [0.4, 1, 2.5, 30, 1e5])
def test_gammas_follow_their_law(rng, shape):
    first, second, nothing = gammas(rng, [shape, shape, 0], 1_000_000)
    assert_follows(np.concatenate([first, second]), stats.gamma(shape))
    assert abs(np.corrcoef(first, second)[0, 1]) < 4e-3
    assert not nothing.any()
