"""One answer however the samples arrive, and a clear refusal when there can be none."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rfsense
from rfsense import InputError, spectrum
from rfsense.recordings import write_recording
from rfsense.signals import complex_noise
from rfsense.spectrum import Burst

RATE = 250e3


@pytest.fixture(scope="module")
def samples():
    return spectrum.simulate(duration_s=1.7, sample_rate=RATE, bursts=6, seed=4).samples


@pytest.fixture(scope="module")
def expected(samples):
    result = spectrum.scan(samples, RATE, jobs=1)
    assert len(result.detections) == 6
    return result


@pytest.mark.slow
@given(size=st.integers(3000, 500_000))
def test_block_size_changes_nothing(samples, expected, size):
    scanner, events = spectrum.Scanner(RATE), []
    for start in range(0, len(samples), size):
        block = samples[start : start + size].copy()
        events += scanner.feed(block)
        block[:] = 0  # as a radio's driver reuses its buffer
    assert tuple(events + scanner.flush()) == expected.detections
    assert scanner.result().carriers == expected.carriers


def test_threads_change_nothing(samples, expected):
    assert spectrum.scan(samples, RATE, jobs=3) == expected


@pytest.mark.parametrize("scale", [1e-12, 3e-5, 1e12])
def test_scale_changes_nothing(samples, expected, scale):
    def numbers(result):
        return [
            (e.start_s, e.end_s, e.low_hz / RATE, e.high_hz / RATE, e.snr_db / 100) for e in result.detections
        ]

    np.testing.assert_allclose(numbers(spectrum.scan(samples * scale, RATE)), numbers(expected), atol=2e-4)


def test_an_event_is_returned_within_a_window_of_its_end(samples):
    scanner = spectrum.Scanner(RATE)
    delays = [
        (start + 4096) / RATE - event.end_s
        for start in range(0, len(samples), 4096)
        for event in scanner.feed(samples[start : start + 4096])
    ]
    assert len(delays) >= 4
    assert max(delays) < 0.65


def test_filters_by_band_and_duration(samples, expected):
    upper = spectrum.scan(samples, RATE, band_hz=(0, np.inf))
    assert upper.detections == tuple(e for e in expected.detections if e.high_hz > 0)
    assert 0 < upper.filtered == 6 - len(upper.detections)
    middle = np.median([e.end_s - e.start_s for e in expected.detections])
    assert len(spectrum.scan(samples, RATE, duration_s=(middle, np.inf)).detections) == 3


def test_frequency_time_and_level_come_from_the_file(tmp_path):
    burst = Burst(0.1, 0.2, 50e3, 50e3, 10, "tone")
    scene = spectrum.simulate(duration_s=0.4, sample_rate=RATE, bursts=[burst], flaws=(), seed=1)
    start = datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC)
    write_recording(
        tmp_path / "a.sigmf-meta", scene.samples, sample_rate=RATE, center_frequency=433e6, start_time=start
    )
    (event,) = spectrum.scan(tmp_path / "a.sigmf-meta", band_hz=(433.04e6, 433.06e6)).detections
    assert event.absolute_low_hz < 433.05e6 < event.absolute_high_hz
    assert abs(event.start_time - start - timedelta(seconds=0.1)) < timedelta(milliseconds=1)
    write_recording(tmp_path / "a.cs16", scene.samples)
    (event,) = spectrum.scan(rfsense.open(tmp_path / "a.cs16", sample_rate=RATE)).detections
    assert event.power_dbfs == pytest.approx(20 * np.log10(0.04) + 10, abs=0.2)


def test_noise_is_learnt_afresh_after_retuning(tmp_path, rng):
    samples = complex_noise(rng, 200_000, dtype=np.complex64)
    samples[100_000:] += 3 * np.exp(0.9j * np.arange(100_000))
    samples[150_000:160_000] += np.exp(-1j * np.arange(10_000))
    path = tmp_path / "hop.sigmf-meta"
    write_recording(path, samples, sample_rate=RATE, center_frequency=100e6)
    meta = json.loads(path.read_text())
    meta["captures"].append({"core:sample_start": 100_000, "core:frequency": 200e6})
    path.write_text(json.dumps(meta))
    result = spectrum.scan(path)
    (event,), (carrier,) = result.detections, result.carriers
    assert event.start_s == pytest.approx(0.6, abs=1e-3)
    assert event.absolute_low_hz < 200e6 - RATE / (2 * np.pi) < event.absolute_high_hz
    assert (carrier.start_s, carrier.end_s) == (0.4, 0.8)


def test_channels_are_averaged_or_picked(samples, expected, rng):
    pair = np.array([complex_noise(rng, len(samples), 1e-4), samples])
    assert len(spectrum.scan(pair, RATE).detections) == 6
    assert not spectrum.scan(pair, RATE, channel=0).detections


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        (100, {}, "too few"),
        ((5000, 4), {}, "last axis"),
        (5000, {"pfa": 0}, "`pfa`"),
        (5000, {"pfa": 1}, "`pfa`"),
        (5000, {"bridge_s": -1}, "`bridge_s`"),
        (5000, {"band_hz": (1e9, 2e9)}, "outside the recording"),
        (5000, {"channel": 1}, "no channel"),
    ],
)
def test_refusals_name_the_cause(rng, shape, options, cause):
    with pytest.raises(InputError, match=cause):
        spectrum.scan(complex_noise(rng, shape), RATE, **options)


def test_rates_can_be_tiny_or_given_per_hour(samples):
    assert len(spectrum.scan(samples, RATE, pfa=1e-15).detections) == 6
    result = spectrum.scan(samples, RATE, false_alarms_per_hour=2)
    assert result.expected_false_alarms == pytest.approx(2 * 1.7 / 3600, rel=0.01)
