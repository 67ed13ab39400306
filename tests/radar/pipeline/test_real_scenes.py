import numpy as np
import pytest
from scipy.io import loadmat

from rfsense import radar


def is_mountaintop_target(target):
    return (target.range, target.doppler) == (146, 0.25) and abs(target.spatial_frequency - 0.115) < 0.02


def test_the_mountaintop_target_ranks_first(data):
    result = radar.detect(data / "mountaintop" / "t38_compressed.npy", "range,pulse,antenna", pfa=1e-3)
    assert is_mountaintop_target(result.targets[0])
    assert (result.setup.spacing, result.setup.doppler_bins, result.setup.beams) == (3, 3, 3)
    assert 0.5 < len(result.detections) / result.expected_false_alarms < 2


def test_mountaintop_from_raw_pulses(data):
    raw = loadmat(data / "mountaintop" / "t38pre01v1_cpi_6.mat")["cpi1"].reshape(16, 403, 14)
    chirp = np.exp(1j * np.pi * 0.005 * (np.arange(100) - 50) ** 2)
    parameters = radar.Radar(waveform=chirp, prf=625, center_frequency=435e6, range_start=129.7e3)
    best = radar.detect(raw, "pulse,range,antenna", radar=parameters, sample_rate=1e6).targets[0]
    assert is_mountaintop_target(best)
    assert best.range_m == pytest.approx(151.6e3, abs=30)  # a cell is 150 m
    assert best.velocity_m_s == pytest.approx(53.8, abs=0.6)  # a Doppler bin is 13 m/s


def test_the_movers_of_the_fmcw_frame_are_found(data):
    parameters = radar.Radar(chirp_slope=60e12, transmitters=2, prf=1 / 184e-6, center_frequency=77.4201e9)
    frame = data / "openradar-fmcw" / "frame.npy"
    targets = radar.detect(frame, "chirp,antenna,sample", radar=parameters, sample_rate=2.5e6).targets
    for range_m, velocity in [(2.93, 0.58), (2.93, -0.82), (3.56, -0.6), (3.56, 0.93)]:
        assert any(abs(t.range_m - range_m) < 0.06 and abs(t.velocity_m_s - velocity) < 0.06 for t in targets)
    assert sum(abs(target.velocity_m_s) > 1.2 for target in targets) <= 2
