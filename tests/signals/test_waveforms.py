import numpy as np
import pytest

from rfsense.signals.waveforms import gmsk, ofdm, qam


@pytest.mark.parametrize("order", [4, 16, 64])
def test_qam_has_unit_power_and_every_point(rng, order):
    symbols = qam(rng, (20000,), order)
    assert len(np.unique(symbols)) == order
    assert np.mean(abs(symbols) ** 2) == pytest.approx(1, abs=0.02)


def test_ofdm_repeats_its_prefix(rng):
    x = ofdm(rng, (8000,), fft_size=64, prefix=16, subcarriers=52)
    assert np.mean(np.isclose(x[64:], x[:-64])) == pytest.approx(16 / 80, abs=0.01)


def test_gmsk_turns_a_quarter_per_bit_at_most(rng):
    x = gmsk(rng, (4000,), samples_per_symbol=8)
    assert abs(np.angle(x[8:] * x[:-8].conj())).max() == pytest.approx(np.pi / 2, abs=0.01)
