import numpy as np
import pytest

from rfsense.signals import complex_noise
from rfsense.signals.modulation import describe
from rfsense.spectrum.waveforms import WAVEFORMS

WIDTH = 0.1


def described(clean, snr, rng):
    clean = clean / np.sqrt(np.mean(np.abs(clean) ** 2))
    power = np.cumsum(np.fft.fftshift(np.abs(np.fft.fft(clean)) ** 2))
    low, high = np.searchsorted(power / power[-1], [0.05, 0.95]) / len(clean) - 0.5
    width = max(high - low, 2 / len(clean))
    centred = clean * np.exp(-1j * np.pi * (low + high) * np.arange(len(clean)))
    return describe(centred + complex_noise(rng, len(clean)) * np.sqrt(0.9 / (snr * width)), width, snr)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("waveform", "modulation", "rate"),
    [
        ("tone", "tone", None),
        ("ook", "ook", WIDTH / 4),
        ("ppm", "ook", WIDTH),
        ("fsk", "fsk", WIDTH / 4),
        ("psk", "psk", WIDTH / 2),
        ("chirp", "chirp", 1 / 2000),
        ("ofdm", "ofdm", 1 / 662),
        ("fm", "fm", None),
        ("pulses", "pulsed", 1 / 2000),
    ],
)
def test_each_modulation_is_named_with_its_symbol_rate(waveform, modulation, rate, seed):
    rng = np.random.default_rng(seed)
    found = described(WAVEFORMS[waveform](32_020, WIDTH, rng), 300, rng)
    assert found == (modulation, rate and pytest.approx(rate, rel=0.02))


@pytest.mark.parametrize("waveform", ["ook", "fsk", "psk", "chirp", "ofdm"])
def test_a_burst_under_the_noise_has_no_name(waveform):
    rng = np.random.default_rng(0)
    assert described(WAVEFORMS[waveform](20_000, WIDTH, rng), 1, rng) == (None, None)


def test_noise_with_a_sloping_spectrum_has_no_name():
    rng = np.random.default_rng(0)
    for _ in range(10):
        assert described(np.convolve(complex_noise(rng, 20_000), np.hanning(20)), 100, rng) == (None, None)


def test_packets_with_a_pause_between_them_are_not_on_off_keying():
    rng = np.random.default_rng(0)
    packet = np.r_[WAVEFORMS["fsk"](5000, WIDTH, rng), np.zeros(3000)]
    assert described(np.tile(packet, 4)[:-3000], 300, rng) == ("fsk", pytest.approx(WIDTH / 4, rel=0.02))


@pytest.mark.parametrize("samples", [np.zeros(1000), np.ones(1), np.ones(0)])
def test_silence_and_scraps_have_no_name(samples):
    assert describe(samples, 0.1, 100) == (None, None)
