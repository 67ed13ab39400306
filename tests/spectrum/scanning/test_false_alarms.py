"""The promise: on noise, at most `pfa` events per 1,024 samples."""

import numpy as np
import pytest

from rfsense import spectrum
from rfsense.recordings import as_recording
from rfsense.signals import complex_noise
from rfsense.spectrum.scanning.boxes import WIDTHS, thresholds
from rfsense.spectrum.scanning.grid import BINS, Excerpt, Grid
from rfsense.spectrum.scanning.spectrogram import Spectrometer
from rfsense.spectrum.simulation import FLAWS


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


def test_short_captures_hold_the_rate_too(rng):
    results = [spectrum.scan(complex_noise(rng, size), 1e6, pfa=1e-2) for size in [2048, 5000, 30_001] * 60]
    assert sum(len(r.detections) for r in results) <= sum(r.expected_false_alarms for r in results)


def test_each_box_size_keeps_to_its_share_without_wasting_it(rng):
    samples = as_recording(complex_noise(rng, 8 * 500_000, dtype=np.complex64)).read(raw=True)
    spectrometer, parts = Spectrometer(Grid(1e6)), np.split(samples, 8)
    cells = BINS * np.vstack([spectrometer.measure(Excerpt(part[None], 0, 0, None)).rows for part in parts])
    sums = np.cumsum(cells, axis=1, dtype=float)
    pfa = 30  # far too lax to use, but it gives counts that can be measured
    limits = thresholds(pfa, 0.0)
    for width, limit in zip(WIDTHS[:4], limits[0], strict=False):
        fired = np.count_nonzero(sums[:, width:] - sums[:, :-width] > limit * width)
        assert 0.2 < fired / (len(cells) * pfa / limits.size) < 1
