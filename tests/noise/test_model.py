"""The stages that learn a receiver's noise, each by itself."""

import numpy as np
import pytest
from scipy.signal import lfilter

from rfsense.noise import balance, diagnostics, impulses, spatial
from rfsense.noise.blocks import Blocks, dead_antennas
from rfsense.noise.gain import Baseline
from rfsense.noise.model import learn_reference
from rfsense.recordings.opening import as_recording
from rfsense.signals.noise import complex_noise
from rfsense.stats.gram import gram, powers

BLOCKS, LENGTH = 300, 64
ON = np.arange(BLOCKS) % 3 == 0


def white(rng, antennas, dtype=complex):
    return complex_noise(rng, (BLOCKS, antennas, LENGTH), dtype=dtype)


def fit(blocks):
    matrices = gram(blocks)
    return spatial.fit_covariance(matrices, spatial.quiet_at_all_antennas(powers(matrices), LENGTH), LENGTH)


def test_a_source_too_weak_to_show_in_the_power_is_left_out_by_its_direction(rng):
    blocks = white(rng, 8) + 0.5 * white(rng, 1) * ON[:, None, None]
    assert spatial.quiet_at_all_antennas(powers(gram(blocks)), LENGTH).all()
    kept, widening = fit(blocks)
    assert kept[ON].mean() < 0.05
    assert kept[~ON].mean() > 0.98
    assert widening == pytest.approx(1, abs=0.1)


def test_snapshots_that_repeat_halve_the_effective_sample_size(rng):
    kept, widening = fit(white(rng, 4)[..., : LENGTH // 2].repeat(2, axis=-1))
    assert kept.mean() > 0.95
    assert widening == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("antennas", [1, 3])
@pytest.mark.parametrize("flaw", ["bursts", "impulses", "interferer"])
def test_the_matrices_that_are_kept_are_those_of_the_final_filter(rng, antennas, flaw):
    blocks = lfilter([1], [1, -0.5], white(rng, antennas))
    if flaw == "bursts":
        blocks += np.exp(1j * np.arange(LENGTH)) * ON[:, None, None]
    elif flaw == "impulses":
        blocks[ON, :, 7] += 30
    else:
        blocks += 3e3 * white(rng, 1)
    blocks = blocks.astype(np.complex64)
    noise, _ = learn_reference(blocks)
    assert (noise.blanker is not None) == (flaw == "impulses")
    np.testing.assert_allclose(noise.matrices, noise.gram(blocks), rtol=1e-12)
    np.testing.assert_allclose(noise.unfiltered, gram(blocks), rtol=1e-12)


def test_impulses_are_told_from_a_rise_in_gain_and_blanked(rng):
    blocks, whitener = white(rng, 2, np.complex64), np.eye(2)
    blocks[ON] *= 10
    assert not impulses.is_impulsive(blocks, whitener)
    spiky = blocks.copy()
    spiky[~ON, :, 5] = 20
    assert impulses.is_impulsive(spiky, whitener)
    blanked = impulses.blank(spiky, whitener)
    assert np.mean(abs(blanked[~ON, :, 5]) ** 2) == pytest.approx(1, rel=0.1)
    assert np.mean(blanked[ON] == blocks[ON]) > 0.99


@pytest.mark.parametrize("sign", [None, "coherent", "gaps", "narrow band", "envelope"])
def test_each_sign_of_a_transmitter_in_a_reference(rng, sign):
    blocks = white(rng, 2)
    if sign == "coherent":
        blocks += 4 * white(rng, 1)
    elif sign == "gaps":
        blocks[:5] *= 0.1
    elif sign == "narrow band":
        blocks = lfilter([1], [1, -0.99], blocks.reshape(2, -1)).reshape(2, -1, LENGTH).swapaxes(0, 1)
    elif sign == "envelope":
        blocks /= abs(blocks)
    noise, _ = learn_reference(blocks)
    found = [text for text in diagnostics.about_reference(blocks, noise, False) if "looks like" in text]
    assert [sign in text for text in found] == ([True] if sign else [])


def test_gains_that_move_apart_are_told_from_a_burst_at_one_antenna(rng):
    power, every = rng.gamma(LENGTH, 1 / LENGTH, (BLOCKS, 2)), np.ones(BLOCKS, bool)

    def moved(gains):
        return balance.Balance(power * gains, LENGTH, Baseline(1.0, 1e5)).gains_moved(every)

    assert moved([1, 1]).mean() < 0.1
    assert moved([1.6, 1]).mean() > 0.95
    assert not moved(np.where(ON[:, None], [6, 1], 1))[ON].any()


def test_equalising_keeps_the_coherence_and_a_missing_interferer_lowers_it(rng):
    covariance, common = np.array([[2, 1], [1, 2]]), white(rng, 1)
    matrices = gram((white(rng, 2) + common * ~ON[:, None, None] * 2) * [[3], [1]])
    equalised = balance.equalise(matrices, covariance)
    np.testing.assert_allclose(powers(equalised), 2)
    for each in matrices, equalised:
        assert np.array_equal(balance.is_less_coherent(each, covariance, LENGTH), ON)


def test_samples_that_start_with_zeros_are_probed_further(rng):
    samples = complex_noise(rng, (2, 8000), 1e-40, dtype=np.complex64)
    samples[:, :3000] = 0
    blocks = Blocks(as_recording(samples))
    assert not blocks.is_real
    assert blocks.sample(LENGTH).dtype == np.complex128
    assert Blocks(as_recording(samples.real + 0j)).is_real


def test_an_antenna_is_dead_only_if_it_is_zero_throughout(rng):
    blocks = white(rng, 3)
    blocks[..., 0], blocks[:, 1] = 0, 0
    assert dead_antennas(blocks) == [1]
