"""The promise: on noise, at most `pfa` events per 1,024 samples."""

import pytest

from rfsense import spectrum
from rfsense.signals import complex_noise
from rfsense.spectrum.simulation import FLAWS


@pytest.mark.slow
@pytest.mark.parametrize("flaws", [(), FLAWS], ids=["white", "flawed"])
def test_a_hundred_million_samples_of_noise(flaws):
    events = bound = 0
    for seed in range(10):
        rate = (2e6, 250e3)[seed % 2]
        scanner = spectrum.Scanner(rate, pfa=1e-4)
        scene = spectrum.simulate(duration_s=1e7 / rate, sample_rate=rate, bursts=0, flaws=flaws, seed=seed)
        for block in scene.blocks():
            scanner.feed(block)
        result = scanner.result()
        events, bound = events + len(result.detections), bound + result.expected_false_alarms
        assert all(carrier.high_hz - carrier.low_hz < rate / 20 for carrier in result.carriers)
    assert bound == pytest.approx(9.77, abs=0.01)
    assert events <= bound


@pytest.mark.slow
def test_short_captures_hold_the_rate_too(rng):
    results = [spectrum.scan(complex_noise(rng, size), 1e6, pfa=1e-2) for size in [2048, 5000, 30_001] * 60]
    assert sum(len(r.detections) for r in results) <= sum(r.expected_false_alarms for r in results)
