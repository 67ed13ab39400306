"""Each stage of the scanner alone, at awkward lengths."""

import numpy as np
import pytest
from scipy import signal

from rfsense.core.errors import InputError
from rfsense.noise.spectrogram import BINS, NoiseModel
from rfsense.signals import complex_noise
from rfsense.spectrum.scanning import cusum, keying, seeds, steady
from rfsense.spectrum.scanning.box import Box
from rfsense.spectrum.scanning.conditioning import BLOCK, condition
from rfsense.spectrum.scanning.fitting import fit
from rfsense.spectrum.scanning.growth import settle
from rfsense.spectrum.scanning.search import search
from rfsense.spectrum.scanning.settings import Settings
from rfsense.spectrum.scanning.spectrograms import Spectrograms, Workspace
from rfsense.spectrum.scanning.windows import Cutter

SETTINGS = Settings(1e6, 1e-6)


def pairs(samples):
    return np.atleast_2d(samples).astype(np.complex64)[..., None].view(np.float32)


def window_of(samples):
    """Spectrograms whose noise is known to be white and of unit power."""
    window, ones = Spectrograms(pairs(samples), samples.shape[-1], Workspace()), np.ones(BINS)
    noise = NoiseModel(ones, 0 * ones, 0 * ones, ones, np.ones(samples.shape[-1] // 1024))
    window.expect(noise, np.zeros(1, bool), SETTINGS)
    return window


def with_signal(rng, start, waveform, frequency, length=100_003):
    samples = complex_noise(rng, length)
    samples[start : start + len(waveform)] += waveform * np.exp(
        2j * np.pi * frequency * np.arange(len(waveform))
    )
    return samples


def seeded(window, time, frequency, size=4096):
    return window, Box.around(size, time, time + size, frequency - 2 / size, frequency + 2 / size, 1e3)


@pytest.mark.parametrize("block", [999, 65_536, 1_000_000])
def test_the_cores_of_the_windows_tile_the_recording(block):
    numbers, cutter = np.arange(300_001).reshape(1, -1, 1), Cutter(100e3)
    excerpts = [
        e for first in range(0, 300_001, block) for e in cutter.push(numbers[:, first : first + block])
    ]
    cores = [e.numbers[0, e.core.start : e.core.stop, 0] for e in [*excerpts, cutter.rest()]]
    np.testing.assert_array_equal(np.concatenate(cores), numbers.ravel())


def test_conditioning_takes_out_dc_clicks_and_dropouts_but_not_a_pulse(rng):
    samples = complex_noise(rng, 50_001) + (3 - 2j)
    samples[7000] += 80
    samples[9000:9030] += 20 * np.exp(0.5j * np.arange(30))
    samples[20_000:21_000] = 0
    clean = condition(pairs(samples), 0.0, np.empty((1, 50_001, 2), np.float32))
    assert clean.dc_power * clean.unit == pytest.approx(13, rel=0.02)
    assert clean.clicks[:, 0].tolist() == [7000]
    assert np.flatnonzero(clean.dead).tolist() == list(range(20_000 // BLOCK + 1, 21_000 // BLOCK))
    assert np.mean(clean.samples[0, :6000] ** 2) * 2 * clean.unit == pytest.approx(1, rel=0.05)


def test_a_clean_tone_only_touches_the_rails_where_a_strong_one_is_clipped(rng):
    tone, out = np.exp(0.25j * np.pi * np.arange(20_000)), np.empty((1, 40_000, 2), np.float32)
    assert not condition(pairs(np.r_[0 * tone, tone[:10_000], np.ones(10_000)]), 0.0, out).at_rail.any()
    clipped = pairs(complex_noise(rng, 40_000) + np.r_[0 * tone, 12 * tone]).clip(-10, 10)
    assert condition(clipped, 0.0, out).at_rail[-100:].min() > 0.1


@pytest.mark.parametrize(("dtype", "size"), [(np.int16, 16383), (np.int16, 22937), (np.float32, 0.5)])
@pytest.mark.parametrize("levels", [(-1, 1), (0, 1), (-1, -1 / 3, 1 / 3, 1)])
@pytest.mark.parametrize("components", [1, 2])
def test_symbols_drawn_without_noise_are_not_clipped(rng, dtype, size, levels, components):
    numbers = np.zeros((1, 40_001, components))
    numbers[0, 20_000:30_000] = np.repeat(rng.choice(levels, (400, components)), 25, axis=0)
    numbers[0, 5000:10_000] = 0.2 + 0.1 * np.cos(0.7 * np.arange(5000))[:, None]
    clean = condition((size * numbers).astype(dtype), 0.0, np.empty((1, 40_001, 2), np.float32))
    assert not clean.at_rail.any()


@pytest.mark.parametrize(("deviation", "frequency"), [(1, 0), (0, 0.003)])
def test_symbols_that_pin_both_rails_of_a_receiver_are_clipped(rng, deviation, frequency):
    """The receiver shows by its noise or, under a squelch, by the slopes between the rails."""
    symbols = np.repeat(rng.choice([-1, 1], (400, 2)) @ [1, 1j], 32)
    samples = deviation * complex_noise(rng, 40_001)
    samples[100 * BLOCK : 200 * BLOCK] += 1000 * symbols * np.exp(2j * np.pi * frequency * np.arange(12_800))
    codes = pairs(samples).round().clip(-128, 127).astype(np.int8)
    assert condition(codes, 0.0, np.empty((1, 40_001, 2), np.float32)).at_rail[100:200].mean() > 0.8


@pytest.mark.parametrize("frequency", [0.02, 0.17, 0.25])
def test_the_fades_of_a_narrow_real_signal_make_no_clicks(rng, frequency):
    body = signal.resample_poly(complex_noise(rng, 5000), 20, 1)
    samples = (
        10 * body * np.exp(2j * np.pi * frequency * np.arange(100_000)) + complex_noise(rng, 100_000)
    ).real
    samples[50_000] = 500
    clean = condition(samples.reshape(1, -1, 1), 0.0, np.empty((1, 100_000, 2), np.float32))
    assert clean.clicks[:, 0].tolist() == [50_000]


def test_a_faint_narrow_pulse_is_no_click(rng):
    samples = complex_noise(rng, 200_000)
    pulse = 3 * np.exp(-(((np.arange(50) - 25) / 10.5) ** 2) + 0.6j * np.arange(50))
    samples[(np.arange(1, 100) * 2001)[:, None] + np.arange(50)] += pulse
    assert len(condition(pairs(samples), 0.0, np.empty((1, 200_000, 2), np.float32)).clicks) <= 2


def test_the_line_of_frequent_packets_seeds_no_carrier(rng, monkeypatch):
    tried = []
    monkeypatch.setattr(steady, "fit_steady", lambda _, box: tried.append(box.low))
    packets = 1.0 * (np.arange(300_000) % 30_000 < 1000)
    window = window_of(with_signal(rng, 0, packets, 0.2, 300_000))
    assert not steady.steady_pieces(window, 4096, seeds.thresholds(1e-6, 2))
    assert all(abs(low - 0.2) > 1 / 2048 for low in tried)


def test_samples_beyond_single_precision_are_refused(rng):
    with pytest.raises(InputError, match="rescale"):
        condition(1e200 * rng.normal(size=(1, 4096, 2)), 0.0, np.empty((1, 4096, 2), np.float32))


def test_conditioning_brings_channels_to_one_level_of_noise(rng):
    samples = complex_noise(rng, (3, 40_000)) * np.array([[100], [1], [0]])
    samples[1, 1000:] += 30 * signal.resample(complex_noise(rng, 29_000), 39_000)
    clean = condition(pairs(samples), 0.0, np.empty((3, 40_000, 2), np.float32))
    levels = 2 * np.mean(clean.samples[:, :1000] ** 2, axis=(1, 2)) * clean.unit
    assert levels == pytest.approx([5000, 5000, 0], rel=0.35)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize("deviation", [0.15, 0.25])
def test_noise_under_one_step_is_neither_silence_nor_clicks(rng, dtype, deviation):
    codes = (16 * np.round(rng.normal(0, deviation, (1, 50_001, 2)))).astype(dtype)
    clean = condition(codes, 0.0, np.empty((1, 50_001, 2), np.float32))
    assert not clean.dead.any()
    assert not clean.at_rail.any()
    assert len(clean.clicks) == 0
    assert clean.samples.var() * clean.unit == pytest.approx(16**2 / 8, rel=0.1)


@pytest.mark.parametrize(("size", "widths"), [(16, 7), (32, 7), (256, 7), (4096, 3)])
def test_the_screen_finds_a_box_of_each_shape_where_it_lies(size, widths):
    limits, frames = seeds.thresholds(1e-6, 1)[:, :widths].copy(), 203
    spectra = np.array([np.ones(size), np.zeros(size), np.zeros(size)], np.float32)
    for height, width in np.ndindex(5, min(widths, size.bit_length() - 2)):
        first, stop, low = 96, 96 + (2 << height), size - (4 << width)
        power = np.ones((frames, size), np.float32)
        cells = (
            power,
            np.empty_like(power),
            np.full(frames, -1, np.int32),
            np.ones(frames, np.float32),
            spectra,
        )
        power[first:stop, low:] = 0.99 * limits[height, width]
        assert len(seeds.find_seeds(cells, 0, frames, limits, Workspace())) == 0
        power[first:stop, low:] = 1.01 * limits[height, width]
        found = seeds.find_seeds(cells, 0, frames, limits, Workspace())
        assert found[:, : seeds.THRESHOLD].tolist() == [[size, first, stop, low, size]]
        assert seeds.next_unexplained(found, 0, cells, cells) == 0
        spectra[2, low:] = 0.1
        assert seeds.next_unexplained(found, 0, cells, cells) == 1
        spectra[2] = 0


@pytest.mark.parametrize("size", [16, 32, 64, 128, 256, 512, 2048, 16384])
def test_the_transform_agrees_with_scipy(rng, size):
    samples = complex_noise(rng, (2, 9 * size + 5))
    options = {"nperseg": size, "noverlap": size // 2, "detrend": False, "return_onesided": False}
    expected = signal.spectrogram(samples[:, size // 4 :], window="hann", **options)[2].mean(axis=0)
    cells = window_of(samples)[size].power(1, 1 + expected.shape[1])
    np.testing.assert_allclose(cells, np.fft.fftshift(expected, 0).T, rtol=1e-3, atol=1e-5)


def test_each_shape_of_box_keeps_to_its_share_without_wasting_it(rng):
    cells, pfa = (
        window_of(complex_noise(rng, 2_000_000))[256].power(0, 15_616),
        3.0,
    )  # lax, so that it can be counted
    limits = seeds.thresholds(pfa, 1)
    for height, width in [(0, 0), (0, 3), (2, 0), (3, 2)]:
        frames, bins = 2 << height, 4 << width
        means = cells.reshape(-1, frames, 256 // bins, bins).mean(axis=(1, 3))
        places = means.size * (2 if height == 0 else 4)  # boxes overlap by half
        share = np.mean(means > limits[height, width]) * places / (pfa / limits.size * 2_000_000 / 1024)
        assert 0.02 < share < 1


@pytest.mark.parametrize(("bridge", "expected"), [(0, (40, 60, 1)), (11, (40, 91, 2))])
def test_growth_crosses_only_the_gaps_that_it_may(bridge, expected):
    power = np.ones(131)
    power[40:60] = power[70:91] = 50
    profile = np.array([8 * power, np.full(131, 8), np.full(131, 8)], np.float32)
    first, stop, is_early, is_late, level, pulses, *_ = cusum.grow(
        profile, (0, 131), (45, 47), (45, 47), float(bridge), 0.0
    )
    assert (first, stop, pulses, is_early, is_late, level) == (*expected, False, False, pytest.approx(49))


def test_a_fit_finds_the_edges_the_band_and_the_power(rng):
    body = signal.resample_poly(complex_noise(rng, 3001), 10, 1)
    piece = fit(*seeded(window_of(with_signal(rng, 31_000, 3 * body, 0.2)), 40_960, 0.21))
    assert (piece.start, piece.stop) == pytest.approx((31_000, 61_010), abs=40)
    assert piece.occupied == pytest.approx((0.157, 0.243), abs=0.004)
    assert piece.power == pytest.approx(9 * np.mean(abs(body) ** 2), rel=0.03)


def test_the_line_of_on_off_keying_is_seen_as_pulses(rng):
    window, box = seeded(
        window_of(with_signal(rng, 20_000, 10 * (np.arange(50_000) % 500 < 200), 0.1)), 40_960, 0.1
    )
    assert window.run(settle, box, False)
    assert keying.show_pulses(window, box)
    assert box.keyed_size in (64, 256)


def test_one_tone_of_frequency_keying_takes_in_the_others(rng):
    tones = 10 * np.exp(2j * np.pi * np.cumsum(rng.choice([0, 0.05, 0.1, 0.15], 150).repeat(400)))
    piece = fit(*seeded(window_of(with_signal(rng, 20_000, tones, 0.1)), 40_960, 0.1))
    assert (piece.start, piece.stop) == pytest.approx((20_000, 80_000), abs=40)
    assert piece.occupied == pytest.approx((0.1, 0.25), abs=0.01)


@pytest.mark.parametrize("db", [10, 40, 70])
def test_a_mask_accounts_for_its_piece_s_leakage_and_edges(rng, db):
    samples = with_signal(rng, 33_333, np.full(20_001, 10 ** (db / 20)), -0.1234)
    (piece,) = search(window_of(samples))
    assert (piece.start, piece.stop) == pytest.approx((33_333, 53_334), abs=16)


def test_masks_that_share_rows_add_up_as_if_each_frame_had_its_own(rng):
    boxes = [(start, start + rng.integers(50, 30_000), 0.1, 0.3) for start in rng.integers(0, 20_000, 12)]

    def painted(boxes):
        window = window_of(np.zeros(40_003, complex))
        for box in boxes:
            window.add_mask(box, 1.0, 5.0, 1.0)
        _, mask, rows, _, _ = window.cells(64)
        return np.where(rows[:, None] >= 0, mask[rows], 0)

    np.testing.assert_allclose(painted(boxes), sum(painted([box]) for box in boxes), rtol=1e-5)


@pytest.mark.parametrize(("is_constant", "low", "high"), [(True, 0, 0.2), (False, 0.8, 1.25)])
def test_the_swing_tells_a_constant_envelope_from_a_gaussian_one_in_noise(rng, is_constant, low, high):
    body = signal.resample_poly(complex_noise(rng, 3001), 20, 1)
    body = np.exp(0.15j * np.cumsum(body.real)) if is_constant else body
    assert low <= fit(*seeded(window_of(with_signal(rng, 21_000, 0.7 * body, 0.2)), 40_960, 0.2)).swing < high
