"""What a scan makes of signals whose truth is known."""

import csv

import numpy as np
import pytest

from rfsense import spectrum
from rfsense.signals import complex_noise
from rfsense.spectrum import Burst
from rfsense.spectrum.simulation import FLAWS

RATE = 2e6


def scan_of(*bursts, duration_s=0.6, flaws=(), seed=1, **options):
    scene = spectrum.simulate(duration_s=duration_s, bursts=bursts, flaws=flaws, seed=seed)
    return spectrum.scan(scene.samples, RATE, **options)


def boxes(event, burst, slack_s=1e-3):
    slack_hz = 0.3 * (burst.high_hz - burst.low_hz) + 2 * RATE / 256
    return (
        abs(event.start_s - burst.start_s) < slack_s
        and abs(event.end_s - burst.end_s) < slack_s
        and burst.low_hz - slack_hz < event.low_hz < event.high_hz < burst.high_hz + slack_hz
    )


def tone(length, frequency, db):
    return 10 ** (db / 20) * np.exp(2j * np.pi * frequency * np.arange(length))


@pytest.fixture
def noise(rng):
    return complex_noise(rng, 1_200_000, dtype=np.complex64)


@pytest.mark.slow
@pytest.mark.parametrize("flaws", [(), FLAWS])
def test_bursts_ten_decibels_under_the_noise_are_boxed(flaws):
    scene = spectrum.simulate(duration_s=4, bursts=100, snr_db=-10, burst_s=5e-3, flaws=flaws, seed=2)
    events = spectrum.scan(scene.samples, RATE, pfa=1e-4).detections
    assert sum(any(boxes(event, burst) for event in events) for burst in scene.bursts) >= 98
    assert len(events) <= 103


def test_level_and_band_are_measured():
    burst = Burst(0.2, 0.25, 100e3, 300e3, 10, "noise-like")
    (event,) = scan_of(burst).detections
    assert boxes(event, burst, slack_s=1e-4)
    assert event.snr_db == pytest.approx(20, abs=0.3)
    assert (event.low_hz, event.high_hz) == pytest.approx((110e3, 290e3), abs=5e3)


@pytest.mark.slow
@pytest.mark.parametrize("waveform", ["noise-like", "ook", "fsk", "chirp", "tone"])
@pytest.mark.parametrize("snr_db", [-5, 10, 25])
def test_one_transmission_is_one_event_even_across_windows(waveform, snr_db):
    burst = Burst(0.5, 0.55, -400e3, -300e3, snr_db, waveform)
    (event,) = scan_of(burst, flaws=FLAWS).detections
    assert boxes(event, burst)


def test_simultaneous_transmissions_stay_apart():
    bursts = [
        Burst(0.1, 0.11, 300e3, 400e3, 5, "noise-like"),
        Burst(0.1, 0.11, -400e3, -300e3, 0, "noise-like"),
    ]
    events = sorted(scan_of(*bursts).detections, key=lambda event: -event.low_hz)
    assert all(boxes(event, burst) for event, burst in zip(events, bursts, strict=True))


def test_a_weak_burst_shows_beside_a_strong_one():
    strong, weak = (
        Burst(0.1, 0.2, 300e3, 400e3, 25, "noise-like"),
        Burst(0.15, 0.155, -700e3, -600e3, -8, "chirp"),
    )
    first, second = scan_of(strong, weak).detections
    assert boxes(first, strong)
    assert boxes(second, weak)


def test_an_image_is_folded_and_listed():
    result = scan_of(Burst(0.1, 0.2, 300e3, 400e3, 25, "noise-like"), flaws=["image"])
    assert len(result.detections) == 1
    assert any(f.cause == "image" and -400e3 < f.low_hz < f.high_hz < -300e3 for f in result.folded)


@pytest.mark.parametrize(("bridge_s", "count"), [(0.01, 1), (0.002, 2), (0, 2)])
def test_bridge_decides_whether_a_gap_splits(bridge_s, count):
    bursts = [Burst(start, start + 0.01, 100e3, 200e3, 5, "noise-like") for start in (0.1, 0.115)]
    assert len(scan_of(*bursts, bridge_s=bridge_s).detections) == count


@pytest.mark.parametrize("half_hz", [20e3, 200e3, 900e3])
def test_a_band_that_is_nine_tenths_busy(half_hz):
    bursts = [Burst(0.15 * k, 0.15 * k + 0.135, -half_hz, half_hz, 8, "noise-like") for k in range(4)]
    events = scan_of(*bursts).detections
    assert all(boxes(event, burst) for event, burst in zip(events, bursts, strict=True))


@pytest.mark.parametrize(("low", "high"), [(-500e3, 500e3), (-100e3, 600e3)])
def test_a_wide_signal_that_never_stops_is_a_carrier(low, high):
    burst = Burst(0.3, 0.305, -700e3, -620e3, -5, "noise-like")
    result = scan_of(Burst(0, 0.6, low, high, 10, "noise-like"), burst, flaws=["rolloff", "drift"])
    (carrier,), (event,) = result.carriers, result.detections
    assert (carrier.low_hz, carrier.high_hz) == pytest.approx((low, high), abs=0.07 * (high - low))
    assert boxes(event, burst)


def test_a_signal_that_fills_the_passband_is_a_carrier():
    (carrier,) = scan_of(Burst(0, 0.6, -780e3, 780e3, 12, "noise-like"), flaws=["rolloff"]).carriers
    assert carrier.high_hz - carrier.low_hz > 1.3e6


def test_a_signal_on_from_the_start_is_an_event_once_it_stops():
    burst = Burst(0, 0.9, 200e3, 400e3, 5, "noise-like")
    result = scan_of(burst, duration_s=1.2)
    assert [boxes(event, burst) for event in result.detections] == [True]
    assert not result.carriers


def test_a_faint_tone_is_not_learnt_as_a_carrier():
    burst = Burst(0.2, 0.6, 400e3, 400e3, -20, "tone")
    assert [boxes(event, burst, slack_s=3e-3) for event in scan_of(burst).detections] == [True]


@pytest.mark.parametrize("early", [500, 7000, 14_000])
def test_a_step_of_gain_just_before_a_window_ends_is_a_step(noise, early):
    noise[(1 << 18) - early :] *= 10
    result = spectrum.scan(noise[:600_000], 250e3)
    (step,) = result.gain_steps
    assert (step.start_s * 250e3, result.detections) == (pytest.approx((1 << 18) - early, abs=1500), ())


@pytest.mark.parametrize(
    ("after", "gain", "dc"), [(3000, 0.4, 0), (9000, 0.4, 1), (-5000, 3.5, 1), (-27_000, 3.2, 1)]
)
def test_a_step_of_gain_beside_a_window_s_edge_is_no_transmission(noise, after, gain, dc):
    noise += dc
    noise[(1 << 19) + after :] *= gain
    assert spectrum.scan(noise, 1e6).detections == ()


@pytest.mark.parametrize(("size", "prefix"), [(64, 16), (2048, 144)])
def test_ofdm_that_fills_the_band_is_no_empty_band(noise, rng, size, prefix):
    assert not spectrum.scan(noise[:200_000], RATE).warnings
    symbols = complex_noise(rng, (200_000 // size, size))
    samples = 3 * np.hstack([symbols[:, -prefix:], symbols]).ravel()[:200_000] + noise[:200_000]
    (warning,) = spectrum.scan(samples, RATE).warnings
    assert "could not be seen" in warning


def test_a_burst_as_wide_as_the_band_is_no_gain_step(noise):
    noise[300_000:320_000] *= 4
    noise[800_000:] *= 3
    result = spectrum.scan(noise, RATE)
    (event,), (step,) = result.detections, result.gain_steps
    assert (event.start_s, event.end_s) == pytest.approx((0.15, 0.16), abs=2e-4)
    assert (step.start_s, step.step_db) == pytest.approx((0.4, 9.5), rel=0.03)
    assert "gain" in result.warnings[0]


@pytest.mark.parametrize(("length", "period", "db"), [(2, 2000, 30), (100, 10_000, 10), (4, 50_000, 30)])
def test_a_train_of_pulses_is_a_signal(noise, length, period, db):
    for start in range(300_000, 900_001, period):
        noise[start : start + length] += tone(length, 0.15, db)
    (event,) = spectrum.scan(noise, RATE).detections
    assert (event.start_s, event.end_s) == pytest.approx((0.15, 0.45), abs=2e-3)


def test_stray_impulses_are_listed_and_are_no_events(noise, rng):
    where = np.sort(rng.choice(np.arange(5000, 1_190_000, 3000), 25, replace=False)) + rng.integers(
        999, size=25
    )
    noise[where] += 60
    result = spectrum.scan(noise, RATE)
    assert not result.detections
    assert [impulse.start_s for impulse in result.impulses] == pytest.approx(where / RATE, abs=2e-6)


def sensor_capture(rng, envelope, frequency, db):
    """One packet from 0.1 s at 250 kS/s, through an 8-bit receiver that clips 30 dB over its noise."""
    samples = complex_noise(rng, 131_072)
    phase = 2 * np.pi * np.cumsum(np.broadcast_to(frequency, envelope.shape))
    samples[25_000:][: len(envelope)] += 10 ** (db / 20) * envelope * np.exp(1j * phase)
    return np.clip(np.round(4 * samples.view(float)), -128, 127).view(complex)


@pytest.mark.parametrize("db", [10, 25, 40])
@pytest.mark.parametrize("keying", ["position", "preamble", "two tones"])
def test_a_sensors_packet_is_one_event(rng, keying, db):
    bits, frequency = rng.integers(2, size=60), 0.12
    if keying == "position":
        envelope = np.concatenate([np.repeat([0, 1], [100 + 100 * bit, 25]) for bit in bits])[
            100 + 100 * bits[0] :
        ]
    elif keying == "preamble":
        envelope = np.concatenate(
            [np.ones(4000), *(np.repeat([0, 1], [50 - 25 * b, 25 + 25 * b]) for b in bits)]
        )
    else:
        frequency = np.repeat(np.r_[np.ones(30), bits], 60) * 0.3 - 0.2
        envelope = np.ones(len(frequency))
    (event,) = spectrum.scan(sensor_capture(rng, envelope, frequency, db), 250e3).detections
    assert (event.start_s, event.end_s) == pytest.approx((0.1, 0.1 + len(envelope) / 250e3), abs=2e-3)


def test_without_noise_the_events_are_the_non_zero_runs():
    samples = np.zeros(700_000, np.complex64)
    samples[100_000:120_000], samples[500_000:600_000] = tone(20_000, 0.1, 0), tone(100_000, -0.2, -10)
    result = spectrum.scan(samples, RATE)
    edges = [(event.start_s, event.end_s) for event in result.detections]
    np.testing.assert_allclose(edges, [(0.05, 0.06), (0.25, 0.3)], atol=1e-4)
    assert result.detections[0].snr_db is None


def test_dropped_samples_are_no_events(noise):
    noise += 0.5
    noise[100_000:120_000] = noise[700_000:700_500] = noise[800_000:1_100_000] = 0
    result = spectrum.scan(noise, RATE)
    assert not result.detections
    assert "dropped" in result.warnings[0]


def test_real_samples_have_positive_frequencies_only(noise):
    noise[300_000:340_000] += tone(40_000, 0.2, 0)
    (event,) = spectrum.scan(noise.real, RATE).detections
    assert event.low_hz < 0.2 * RATE < event.high_hz < event.low_hz + 0.01 * RATE


@pytest.mark.parametrize("length", [120, 960, 2000])
def test_a_faint_pulse_that_is_shorter_than_its_frames_has_its_own_length(noise, length):
    starts = np.arange(30_000, 1_170_000, 57_331)
    for start in starts:
        noise[start : start + length] += tone(length, 0.13, 24 - 10 * np.log10(length))
    lengths = [48e3 * (event.end_s - event.start_s) for event in spectrum.scan(noise, 48e3).detections]
    assert len(lengths) == len(starts)
    assert np.mean(abs(np.log2(np.array(lengths) / length)) < 1) >= 0.95


def test_the_events_of_several_scans_are_saved_as_one_table(tmp_path):
    results = [scan_of(Burst(start, start + 0.01, 2e5, 3e5, 0, "psk")) for start in (0.1, 0.3)]
    spectrum.save_csv(results, tmp_path / "events.csv")
    rows = csv.DictReader((tmp_path / "events.csv").read_text().splitlines())
    assert [float(row["start_s"]) for row in rows] == pytest.approx([0.1, 0.3], abs=1e-3)


def test_a_converter_of_four_bits_is_seen_to_clip(noise):
    samples = noise[:200_000].copy()
    samples[80_000:120_000] += tone(40_000, 0.11, 24)
    codes = 16 * np.clip(np.round(samples.view("f4")), -8, 7)
    (event,) = spectrum.scan(codes.view("c8"), RATE).detections
    assert event.clipped
