"""Independent stations in neighbouring channels stay apart, while speech and its sidebands stay together."""

import numpy as np
import pytest
from scipy import ndimage

from rfsense import spectrum
from rfsense.signals import complex_noise

RATE = 48e3


def morse(rng, seconds, dot_s):
    marks = np.concatenate([[1.0] * rng.choice([1, 3]) + [0.0] for _ in range(100)])
    return ndimage.uniform_filter1d(marks.repeat(round(dot_s * RATE))[: round(seconds * RATE)], 240)


def syllables(rng, count):
    """Analytic audio of 300 to 2,700 Hz. Each syllable has a pitch and a formant of its own."""
    time, parts = np.arange(round(0.2 * RATE)) / RATE, []
    for _ in range(count):
        pitch, formant = rng.uniform(110, 200), rng.uniform(500, 2200)
        tones = pitch * np.arange(300 // pitch + 1, 2700 // pitch)[:, None]
        phases = tones * (time + 0.5 * time**2) + rng.random(tones.shape)
        sound = np.sum(np.exp(2j * np.pi * phases) / (1 + ((tones - formant) / 300) ** 2), axis=0)
        parts += [sound * np.hanning(len(time)), np.zeros(round(0.1 * RATE))]
    audio = np.concatenate(parts[:-1])
    return audio / np.abs(audio).max()


def packet(rng, seconds):
    """Frequency keying at 100 baud, with a shift of 170 Hz."""
    shifts = rng.choice([-85, 85], round(100 * seconds)).repeat(round(RATE / 100))
    return np.exp(2j * np.pi * shifts.cumsum() / RATE)


def assert_apart(rng, stations, seconds, rate=RATE, tolerance_s=0.25):
    """Scan stations of `(start_s, frequency_hz, waveform)`, and find one event with the span of each."""
    samples, spans = complex_noise(rng, round(seconds * rate)), []
    for start_s, frequency_hz, waveform in stations:
        indices = round(start_s * rate) + np.arange(len(waveform))
        samples[indices] += waveform * np.exp(2j * np.pi * frequency_hz / rate * indices)
        spans.append((start_s, indices[-1] / rate))
    found = [(event.start_s, event.end_s) for event in spectrum.scan(samples, rate).detections]
    assert np.array(found) == pytest.approx(np.array(sorted(spans)), abs=tolerance_s)


def test_a_talker_is_one_event_and_takes_no_morse_station_with_it(rng):
    assert_apart(rng, [(0.5, 2700, 0.5 * morse(rng, 4.5, 0.05)), (1.5, 3000, 16 * syllables(rng, 8))], 5.4)


def test_packets_on_both_sides_of_a_beacon_are_not_its_sidebands(rng):
    stations = [(1.5, 3500, 0.4 * packet(rng, 0.8)), (1.8, 8500, 0.4 * packet(rng, 0.8))]
    assert_apart(rng, [(0.5, 6000, np.full(round(4 * RATE), 2.0)), *stations], 5.4)


def test_the_sidebands_of_speech_go_with_their_carrier(rng):
    audio = np.pad(syllables(rng, 10).real, round(0.3 * RATE))
    assert_apart(rng, [(0.5, 6000, 5 * (1 + 0.9 * audio))], 5.4)


def test_keyed_sensors_four_symbol_rates_apart_are_two_events(rng):
    def manchester(bits):
        chips = np.array([[1.0, 0.0], [0.0, 1.0]])[rng.integers(2, size=bits)].ravel()
        return 2 * ndimage.gaussian_filter1d(chips.repeat(104), 15)

    stations = [(0.01, 101e3, manchester(45)), (0.013, 121e3, manchester(30))]
    assert_apart(rng, stations, 0.1, rate=500e3, tolerance_s=1e-3)
