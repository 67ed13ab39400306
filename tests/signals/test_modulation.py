import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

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


def named(clean, snr, rng):
    return described(clean, snr, rng)[:2]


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
    found = named(WAVEFORMS[waveform](32_020, WIDTH, rng), 300, rng)
    assert found == (modulation, rate and pytest.approx(rate, rel=0.02))


@pytest.mark.parametrize("waveform", ["ook", "fsk", "psk", "chirp", "ofdm"])
def test_a_burst_under_the_noise_has_no_name(waveform):
    rng = np.random.default_rng(0)
    assert named(WAVEFORMS[waveform](20_000, WIDTH, rng), 1, rng) == (None, None)


def test_noise_with_a_sloping_spectrum_is_noise():
    rng = np.random.default_rng(0)
    for _ in range(10):
        assert named(np.convolve(complex_noise(rng, 20_000), np.hanning(20)), 100, rng) == ("noise", None)


def test_subcarriers_without_a_prefix_are_ofdm_and_level_noise_is_not():
    rng = np.random.default_rng(0)
    for size in (300, 640, 5000):
        grid = 1j ** rng.integers(4, size=(60_000 // size, size)) * (np.abs(np.fft.fftfreq(size)) < WIDTH / 2)
        assert named(np.fft.ifft(grid).ravel(), 100, rng) == ("ofdm", None)
    for count in 10 * [2000, 10_000, 60_000]:
        assert named(WAVEFORMS["noise-like"](count, WIDTH, rng), 100, rng)[0] in ("noise", None)
    assert named(WAVEFORMS["noise-like"](20_000, WIDTH, rng), 100, rng) == ("noise", None)


@pytest.mark.parametrize("index", [0.5, 1, 2.4, 8])
def test_the_deviation_of_fsk(index):
    rng = np.random.default_rng(0)
    frequency = np.repeat(rng.choice([-1, 1], 300), 80) * index / 160
    found = described(np.exp(2j * np.pi * np.cumsum(frequency)), 300, rng)
    assert (found.modulation, found.deviation) == ("fsk", pytest.approx(index / 160, rel=0.06))


def test_the_width_and_interval_of_pulses():
    rng = np.random.default_rng(0)
    radar = described(np.arange(30_000) % 1500 < 40, 1000, rng)
    assert (radar.modulation, radar.pulse_width, radar.pulse_interval) == (
        "pulsed",
        pytest.approx(40, rel=0.05),
        pytest.approx(1500, rel=1e-3),
    )
    code = np.concatenate([[1] * width + [0] * 100 for width in rng.choice([50, 150, 150], 120)])
    found = described(code[:-100], 1000, rng)
    assert found == (
        "ook",
        pytest.approx(1 / 50, rel=0.01),
        None,
        pytest.approx(150, rel=0.03),
        pytest.approx(250, rel=0.01),
    )


def test_packets_with_a_pause_between_them_are_not_on_off_keying():
    rng = np.random.default_rng(0)
    packet = np.r_[WAVEFORMS["fsk"](5000, WIDTH, rng), np.zeros(3000)]
    assert named(np.tile(packet, 4)[:-3000], 300, rng) == ("fsk", pytest.approx(WIDTH / 4, rel=0.02))


@pytest.mark.parametrize("samples", [np.zeros(1000), np.ones(1), np.ones(0)])
def test_silence_and_scraps_have_no_name(samples):
    assert describe(samples, 0.1, 100)[:2] == (None, None)


@pytest.mark.parametrize("echo", [0, 0.3j])
@pytest.mark.parametrize(("levels", "index", "bt"), [(2, 0.5, 0.3), (2, 0.32, 0.5), (4, 1, 9), (2, 8, 9)])
def test_smooth_and_wide_fsk_is_named_behind_an_echo_too(levels, index, bt, echo):
    rng = np.random.default_rng(0)
    steps = np.repeat(rng.integers(levels, size=1000) - (levels - 1) / 2, 30)
    clean = np.exp(2j * np.pi * np.cumsum(gaussian_filter1d(steps, 4 / bt) * index / 30))
    assert named(clean + echo * np.roll(clean, 15), 1000, rng) == ("fsk", pytest.approx(1 / 30, rel=0.01))


def test_several_tones_are_neither_psk_nor_noise():
    rng, time = np.random.default_rng(0), np.arange(20_000)
    for _ in range(5):
        steady = np.exp(2j * np.pi * np.outer(rng.uniform(-0.05, 0.05, 6), time)).sum(axis=0)
        steps = np.repeat(rng.integers(8, size=(3, 80)) + np.array([[0], [5], [-6]]), 250, axis=1)
        stepping = np.exp(2j * np.pi * np.cumsum(steps, axis=1) / 250).sum(axis=0)
        assert named(steady, 300, rng) == named(stepping, 300, rng) == (None, None)


def test_a_carrier_is_keyed_by_a_square_wave_and_not_by_a_sine_wave():
    rng, wave = np.random.default_rng(0), np.sin(2 * np.pi * (np.arange(20_000) + 0.5) / 200)
    assert named(1 + 0.95 * wave, 50, rng) == (None, None)
    assert named(1 + np.sign(wave), 50, rng)[0] == "ook"


def test_a_voices_pitch_is_no_symbol_clock():
    rng, pitch = np.random.default_rng(0), 2 * np.pi * np.arange(40_000) / 370
    voice = sum(np.cos(k * pitch + k * k) / np.hypot(1, k / 4) for k in range(2, 20))
    loudness = np.maximum(0.6 + np.sin(np.arange(40_000) / 1500), 0)
    assert named(np.exp(0.12j * np.cumsum(voice * loudness)), 1000, rng) == ("fm", None)
