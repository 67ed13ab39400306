"""The kinds of signal that are on the air, and that no place or scale in the band is special."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import rfsense
from rfsense import spectrum
from rfsense.signals import complex_noise
from rfsense.spectrum import Burst

RATE = 1e6
BURSTS = [
    Burst(0.010, 0.030, -200e3, -140e3, 8, "noise-like"),
    Burst(0.020, 0.050, 40e3, 80e3, 5, "fsk"),
    Burst(0.060, 0.085, -120e3, -80e3, 6, "ook"),
    Burst(0.070, 0.095, 120e3, 190e3, 3, "chirp"),
]


def is_boxed(burst, events):
    def fits(event):
        common = min(event.end_s, burst.end_s) - max(event.start_s, burst.start_s)
        is_timed = common > 0.8 * (max(event.end_s, burst.end_s) - min(event.start_s, burst.start_s))
        return is_timed and burst.low_hz <= (event.low_hz + event.high_hz) / 2 <= burst.high_hz

    return any(map(fits, events))


def scene_of(seed, bursts=BURSTS):
    return spectrum.simulate(duration_s=0.11, sample_rate=RATE, bursts=bursts, flaws=(), seed=seed).samples


def assert_same(events, expected, shift_hz=0.0):
    assert len(events) == len(expected) == len(BURSTS)
    for event, other in zip(events, expected, strict=True):
        assert (event.start_s, event.end_s) == pytest.approx((other.start_s, other.end_s), abs=3e-4)
        slack_hz = (other.high_hz - other.low_hz) / 2
        assert (event.low_hz, event.high_hz) == pytest.approx(
            (other.low_hz + shift_hz, other.high_hz + shift_hz), abs=slack_hz
        )


@settings(max_examples=8)
@given(seed=st.integers(0, 99), shift=st.floats(-0.28, 0.28))
def test_a_shift_in_frequency_shifts_the_events(seed, shift):
    samples = scene_of(seed)
    shifted = samples * np.exp(2j * np.pi * shift * np.arange(len(samples)))
    assert_same(
        spectrum.scan(shifted, RATE).detections, spectrum.scan(samples, RATE).detections, shift * RATE
    )


@pytest.mark.slow
@settings(max_examples=4)
@given(seed=st.integers(0, 99))
def test_a_band_sixteen_times_as_wide_gives_the_same_events(seed):
    samples = scene_of(seed)
    spectra = np.fft.fft(complex_noise(np.random.default_rng(seed), 16 * len(samples), 16 * 0.04**2))
    spectra[np.fft.fftfreq(len(samples), 1 / len(samples)).astype(int)] = 16 * np.fft.fft(samples)
    assert_same(
        spectrum.scan(np.fft.ifft(spectra), 16 * RATE).detections, spectrum.scan(samples, RATE).detections
    )


@settings(max_examples=8)
@given(
    seed=st.integers(0, 99), snr_db=st.floats(0, 25), waveform=st.sampled_from(["noise-like", "tone", "fm"])
)
def test_a_distant_signal_changes_nothing(seed, snr_db, waveform):
    distant = Burst(0.003, 0.105, 380e3, 420e3, snr_db, waveform)
    events = spectrum.scan(scene_of(seed, [*BURSTS, distant]), RATE).detections
    assert is_boxed(distant, events[:1])
    assert_same(events[1:], spectrum.scan(scene_of(seed), RATE).detections)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scene", "duration_s"),
    [("wifi", 0.02), ("transponders", 0.1), ("hopper", 0.015), ("calls", 0.4), ("radar", 0.03)],
)
def test_each_transmission_of_a_band_is_one_event(scene, duration_s):
    capture = spectrum.simulate(scene=scene, duration_s=duration_s, seed=3)
    events = spectrum.scan(capture.samples, capture.sample_rate).detections
    assert np.mean([is_boxed(burst, events) for burst in capture.bursts]) >= 0.95
    assert len(events) <= 1.05 * len(capture.bursts)


def test_the_snr_of_packets_that_fill_the_passband_is_against_the_noise():
    capture = spectrum.simulate(scene="wifi", duration_s=0.03, flaws=["rolloff"], seed=7)
    events = spectrum.scan(capture.samples, capture.sample_rate).detections
    expected = np.mean([burst.snr_db for burst in capture.bursts]) - 10 * np.log10(0.83)
    assert np.mean([event.snr_db for event in events]) == pytest.approx(expected, abs=2)


def test_broadcast_stations_are_carriers_and_shed_no_events():
    capture = spectrum.simulate(scene="broadcast", duration_s=0.3, flaws=(), seed=1)
    result = spectrum.scan(capture.samples, capture.sample_rate)
    assert not result.detections
    assert [is_boxed(burst, result.carriers) for burst in capture.bursts] == [True] * len(result.carriers)


def test_behind_a_narrow_filter_the_snr_is_against_the_passband_s_noise():
    burst = Burst(0.1, 0.2, 20e3, 40e3, 0, "noise-like")
    capture = spectrum.simulate(
        duration_s=0.3, sample_rate=RATE, bursts=[burst], flaws=(), passband=0.3, seed=1
    )
    result = spectrum.scan(capture.samples, RATE)
    assert [event.snr_db for event in result.detections] == [pytest.approx(17, abs=1)]
    assert "passband" in result.warnings[0]


def test_a_cell_that_is_silent_between_its_pilots_is_one_carrier(rng):
    grid = np.zeros((900, 512), complex)
    grid[np.isin(np.arange(900) % 7, (0, 4)), 30:300:3] = 1j ** rng.integers(4, size=(257, 90))
    symbols = np.fft.ifft(grid) * 300
    cell = np.hstack([symbols[:, -36:], symbols]).ravel()
    result = spectrum.scan(cell + complex_noise(rng, len(cell)), 7.68e6)
    assert (len(result.detections), len(result.carriers)) == (0, 1)


def test_a_narrow_burst_that_outlasts_a_wide_one_is_apart_from_it():
    bursts = [Burst(0.02, 0.06, -400e3, 400e3, 12, "noise-like"), Burst(0.05, 0.08, 100e3, 140e3, 15, "fm")]
    events = spectrum.scan(scene_of(1, bursts), RATE).detections
    assert [is_boxed(burst, events) for burst in bursts] == [True] * len(events)


def test_steady_channels_with_narrow_guards_are_a_carrier_each():
    bursts = [
        Burst(0, 0.11, low, low + 80e3, 3 * (k % 4), "noise-like")
        for k, low in enumerate(np.arange(-430e3, 400e3, 110e3))
    ]
    carriers = spectrum.scan(scene_of(1, bursts), RATE).carriers
    assert [is_boxed(burst, carriers) for burst in bursts] == [True] * len(carriers)


def test_noise_that_hums_is_no_transmission(rng):
    hum = complex_noise(rng, 300_000) * np.sin(np.arange(300_000) * np.pi / 10_000) ** 2
    assert not spectrum.scan(complex_noise(rng, 300_000) + hum, RATE).detections


def test_a_slow_fade_does_not_split_a_transmission(rng):
    body = signal.resample_poly(complex_noise(rng, 10_000), 40, 1) * np.cos(
        np.linspace(0, 3 * np.pi, 400_000)
    )
    samples = complex_noise(rng, 500_000) + np.pad(3 * body, 50_000)
    (event,) = spectrum.scan(samples * np.exp(1j * np.arange(500_000)), RATE).detections
    assert (event.start_s, event.end_s) == pytest.approx((0.05, 0.45), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "least", "most"), [("wifi_2437M_20M.cs16.xz", 40, 64), ("meters_868.95M_1.6M.cu8.xz", 2, 3)]
)
def test_real_packets_lie_in_events(data, name, least, most):
    truth = json.loads((data / "air" / "truth.json").read_text())[name]
    events = spectrum.scan(rfsense.open(data / "air" / name)).detections
    held = [any(e.start_s <= (start + end) / 2 <= e.end_s for e in events) for start, end, *_ in truth]
    assert np.mean(held) >= 0.9
    assert least <= len(events) <= most


def test_a_band_that_one_signal_fills_does_not_read_as_empty(rng):
    result = spectrum.scan(1j ** rng.integers(4, size=50_000) + complex_noise(rng, 50_000, 0.01), RATE)
    assert "noise could not be seen" in result.warnings[0]


def test_behind_a_squelch_the_noise_is_what_surrounds_the_bursts():
    samples = scene_of(1, BURSTS[:1])
    samples[:2000] = samples[40_000:] = 0
    assert [event.snr_db for event in spectrum.scan(samples, RATE).detections] == [pytest.approx(20, abs=1)]


def test_one_wild_sample_is_an_impulse_and_costs_no_event():
    samples = scene_of(1).copy()
    samples[5000] = 1e30
    result = spectrum.scan(samples, RATE)
    assert (len(result.detections), len(result.impulses)) == (len(BURSTS), 1)


def test_a_call_with_pauses_is_one_event_across_windows(rng):
    speech = signal.resample_poly(rng.normal(size=12_500), 32, 1) * (np.arange(400_000) % 90_000 < 50_000)
    samples = complex_noise(rng, 500_000) + np.pad(3 * np.exp(1j * np.cumsum(1 + 0.1 * speech)), 50_000)
    result = spectrum.scan(samples, 96e3)
    assert [(e.start_s * 96e3, e.end_s * 96e3) for e in result.detections] == [
        pytest.approx((5e4, 45e4), abs=100)
    ]
    assert not result.carriers


def speech(rng, length):
    """Audio of 300 to 2,500 Hz at 250 kS/s, in syllables."""
    audio = signal.sosfilt(
        signal.butter(2, [300, 2500], "band", fs=250e3, output="sos"), rng.normal(size=length)
    )
    audio *= abs(signal.resample(complex_noise(rng, length // 30_000), length)) ** 1.5
    return np.clip(audio / audio.std() / 3, -1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("modulation", ["am", "fm"])
def test_spoken_calls_in_neighbouring_channels_are_an_event_each(rng, modulation):
    samples, starts = complex_noise(rng, 800_000), [40_000, 130_000, 220_000]
    for channel, start in enumerate(starts):
        audio = speech(rng, 500_000)
        call = 1 + 0.9 * audio if modulation == "am" else np.exp(2j * np.pi * np.cumsum(0.012 * audio))
        samples[start : start + 500_000] += (
            3 * call * np.exp(2j * np.pi * 0.05 * (channel + 1) * np.arange(500_000))
        )
    events = spectrum.scan(samples, 250e3).detections
    expected = [(start, start + 500_000) for start in starts]
    np.testing.assert_allclose([(e.start_s * 250e3, e.end_s * 250e3) for e in events], expected, atol=2000)


@pytest.mark.parametrize("seed", range(3))
def test_the_tones_of_a_short_packet_are_one_event(seed):
    bursts = [
        Burst(0.005 + 0.01 * k, 0.009 + 0.01 * k, 40e3 * k, 40e3 * k + 30e3, 6, "fsk") for k in range(10)
    ]
    assert len(spectrum.scan(scene_of(seed, bursts), RATE).detections) == len(bursts)


def test_a_sweep_that_repeats_exactly_is_not_taken_for_its_lines(rng):
    sweep = np.exp(2j * np.pi * np.cumsum(np.tile(np.linspace(0.05, 0.15, 500), 600)))
    result = spectrum.scan(complex_noise(rng, 380_000) + np.pad(2 * sweep, 40_000), 100e3)
    assert ([(round(e.start_s, 2), round(e.end_s, 2)) for e in result.detections], result.carriers) == (
        [(0.4, 3.4)],
        (),
    )


@pytest.mark.slow
@pytest.mark.parametrize("offset", [0, 1000, 2000])
def test_the_stations_of_a_crowded_band_stay_apart(data, offset):
    truth = json.loads((data / "air" / "truth.json").read_text())["ft8_busy.wav"]
    result = spectrum.scan(rfsense.open(data / "air" / "ft8_busy.wav").read()[offset:], 12e3)
    narrow = [e for e in (*result.detections, *result.carriers) if e.high_hz - e.low_hz < 200]
    held = [any(e.low_hz <= (low + high) / 2 <= e.high_hz for e in narrow) for *_, low, high in truth]
    assert np.mean(held) >= 0.7


def test_a_close_up_is_as_wide_as_its_event():
    scene = spectrum.simulate(duration_s=1, seed=0)
    views = spectrum.scan(scene.samples, scene.sample_rate).overview.close_ups
    assert min((v.extent[3] - v.extent[2]) / (v.event.high_hz - v.event.low_hz) for v in views) >= 1


def test_adjacent_channels_of_one_slot_stay_apart_in_a_wide_capture():
    bursts = [Burst(0.02, 0.5, 2e5 + 4200 * k, 2e5 + 4200 * k + 3000, -12, "noise-like") for k in range(5)]
    scene = spectrum.simulate(duration_s=0.55, sample_rate=RATE, bursts=bursts, flaws=(), seed=1)
    events = spectrum.scan(scene.samples, RATE).detections
    assert [is_boxed(burst, events) for burst in bursts] == [True] * len(events)


@pytest.mark.parametrize(("symbol", "symbols"), [(100, 100), (25, 300)])
@pytest.mark.parametrize("snr_db", [12, 22, 35])
def test_two_tones_that_are_two_symbol_rates_apart_are_one_event(rng, symbol, symbols, snr_db):
    length, centres = symbol * symbols, rng.uniform(-0.3, 0.3, 20)
    samples = complex_noise(rng, (len(centres), 3 * length))
    frequencies = centres[:, None] + rng.choice([-1, 1], (len(centres), symbols)).repeat(symbol, 1) / symbol
    amplitude = np.sqrt(3 / symbol * 10 ** (snr_db / 10))
    samples[:, length : 2 * length] += amplitude * np.exp(2j * np.pi * frequencies.cumsum(axis=1))
    events = spectrum.scan(samples.ravel(), RATE).detections
    found = [(event.low_hz + event.high_hz) / 2 / RATE for event in events]
    assert found == pytest.approx(centres, abs=0.5 / symbol)
