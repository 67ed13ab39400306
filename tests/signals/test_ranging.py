import numpy as np
import pytest

from rfsense import signals


@pytest.mark.parametrize("real", [False, True])
def test_an_offset_leaves_nothing_at_either_end_of_the_range_axis(real):
    beat = np.exp(2j * np.pi * 20 * np.arange(100) / 100)
    beat = beat.real if real else beat
    assert np.allclose(signals.range_fft(beat + 2048, remove_offset=True), signals.range_fft(beat), atol=0.01)


@pytest.mark.parametrize("bits", [8, 12, 14, 16])
def test_signed_counts_that_were_saved_as_unsigned_are_put_right(rng, bits):
    i, q = rng.normal(0, 2 ** (bits - 4), (2, 5000)).round()
    saved = i % 2**bits + 1j * (q % 2**bits)
    assert np.array_equal(signals.signed_counts(saved, signals.wrapped_bits(saved)), i + 1j * q)


@pytest.mark.parametrize("amplitude", [3, 500, 2047])
def test_counts_around_the_middle_of_their_range_are_left_alone(amplitude):
    assert signals.wrapped_bits((2048 + amplitude * np.sin(0.37 * np.arange(5000))).round()) == 0


def test_a_real_frame_shows_whether_i_and_q_are_swapped(data):
    frame = np.load(data / "openradar-fmcw" / "frame.npy")
    assert signals.mirror_signs(frame) == (False, False)
    assert signals.mirror_signs(frame.imag + 1j * frame.real) == (True, True)
