import numpy as np
import pytest

from rfsense import InputError, presence, radar, studies
from rfsense.signals.noise import complex_noise
from rfsense.studies import FalseAlarmCheck, Reading
from rfsense.studies.false_alarms.check import _dispersion


def rows(folder, table="false-alarms", **settings):
    result = studies.study(FalseAlarmCheck(pfa=0.01, **settings), data=folder, jobs=1, quick=True)
    return {row["detector"]: row for row in result.tables[table]}


@pytest.mark.slow
def test_white_noise_holds_the_rate_and_a_bad_file_does_not_stop_the_rest(cli, rng, tmp_path):
    folder = tmp_path / "quiet"
    (folder / "day 2").mkdir(parents=True)
    np.save(folder / "antennas.npy", complex_noise(rng, (3, 200_000)))
    np.save(folder / "day 2" / "pulses.npy", complex_noise(rng, 30_000))
    (folder / "broken.npy").write_text("not an array")
    (folder / "README.md").write_text("Quiet days.")
    chosen = [f"--detector={name}" for name in ("sense", "radar kelly", "radar ca-cfar")]
    result = cli("study", "false-alarms", "--data", folder, "-o", tmp_path / "out", "--json", *chosen).json
    (warning,) = result["warnings"]
    assert "broken.npy" in warning
    pooled = np.genfromtxt(tmp_path / "out" / "false-alarms.csv", delimiter=",", names=True)
    assert len(pooled) == 2 * 10
    assert np.mean((pooled["ratio_low"] < 1) & (pooled["ratio_high"] > 1)) >= 0.85
    assert "day 2/pulses.npy" in (tmp_path / "out" / "by-recording.csv").read_text()


def test_counts_are_those_of_the_radar_command(rng, tmp_path):
    cube = complex_noise(rng, (400, 64)) * np.sqrt(rng.gamma(0.5, 2, (400, 1)))
    np.save(tmp_path / "cube.npy", cube)
    check = FalseAlarmCheck(detectors=["radar amf"], reading=Reading(axes="range,pulse", cpi=8))
    for row in studies.study(check, data=tmp_path, jobs=1).tables["false-alarms"]:
        found = radar.detect(cube, "range,pulse", cpi=8, method="amf", pfa=row["pfa"])
        assert (row["tests"], row["false_alarms"]) == (found.tests, len(found.detections))
        assert row["ratio_low"] > 2


def test_captures_are_scanned_and_frames_searched_for_breathing(rng, tmp_path):
    complex_noise(rng, 1 << 18, dtype=np.complex64).tofile(tmp_path / "band_433M_1M.cf32")
    scanned = rows(tmp_path / "band_433M_1M.cf32", detectors=["scan"])["scan"]
    assert scanned["tests"] == 256
    assert scanned["ratio_low"] < 1
    (tmp_path / "rooms").mkdir()
    for seed, people in enumerate([[], [], [presence.Person(range_m=2.0)]]):
        scene = presence.simulate(people, seed=seed)
        np.save(tmp_path / "rooms" / f"{seed}.npy", scene.samples)
    (row,) = rows(tmp_path / "rooms", reading=Reading(frame_rate=scene.frame_rate)).values()
    assert (row["detector"], row["tests"], row["false_alarms"]) == ("presence", 3, 1)


def test_bursts_widen_the_interval(rng):
    even = rng.poisson(5, 2000)
    assert _dispersion(even, np.full(2000, 1e4)) == pytest.approx(1, abs=0.1)
    assert _dispersion(4 * even, np.full(2000, 1e4)) == pytest.approx(4, rel=0.1)


def test_a_folder_without_recordings_is_refused(tmp_path):
    with pytest.raises(InputError, match="no detector suits"):
        rows(tmp_path)


def test_real_noise_breaks_the_textbook_detectors_but_not_the_defaults(data):
    lte = rows(data / "lte-2antenna" / "noise.npy")
    assert lte["sense sphericity"]["ratio_low"] > 30
    assert lte["sense whitened-eigenvalue"]["ratio_low"] < 1.5
    sea = rows(data / "ipix" / "dartmouth30_clutter.npy", detectors=["radar amf", "radar tyler-ace-power"])
    assert sea["radar amf"]["ratio_low"] > 1.3
    assert 0.5 < sea["radar tyler-ace-power"]["ratio"] < 2
