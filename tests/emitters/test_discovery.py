import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from rfsense import emitters
from rfsense.core.errors import InputError
from rfsense.emitters.classify.clustering import group_bursts
from rfsense.emitters.features.columns import Column
from rfsense.recordings import write_recording
from rfsense.signals import complex_noise

CARRIER = [Column("carrier_offset", crystal=True, spread=1e-3)]


def grouped(offsets, recording=0):
    table = np.column_stack([offsets, np.full(len(offsets), 3e-6)])
    return group_bursts(table, CARRIER, np.broadcast_to(recording, len(offsets)))


def test_more_bursts_than_are_merged_one_by_one_keep_their_groups(rng):
    truth = rng.choice(3, 3000, p=[0.8, 0.17, 0.03])
    assert adjusted_rand_score(truth, grouped(3e-4 * truth + rng.normal(0, 5e-6, 3000)).device) == 1


def test_one_far_transmitter_does_not_merge_the_near_ones(rng):
    recording = np.arange(120) // 6
    offsets = np.array([0, 3e-4, 6e-4, 9e-4, 0.03])[recording // 4] + rng.normal(0, 1e-5, 20)[recording]
    assert adjusted_rand_score(recording // 4, grouped(offsets, recording).device) == 1


def test_a_closer_pair_is_less_surely_split(rng):
    recording = np.arange(90) // 10
    offsets = np.array([0, 1.7e-4, 2e-3])[recording // 3] + rng.normal(0, 3e-6, 90)
    found = grouped(offsets, recording)
    assert found.device.tolist() == (recording // 3).tolist()
    assert 0 < found.log_odds[0, 1] < found.log_odds[0, 2]


def test_a_close_pair_is_two_where_every_recording_has_its_own_device_and_one_where_they_repeat(rng):
    def pair_is_split(others):
        offsets = np.repeat([0, 1.3e-4, *others], 6) + rng.normal(0, 3e-6, 6 * (2 + len(others)))
        device = grouped(offsets, np.arange(len(offsets)) // 6).device
        return device[0] != device[6]

    assert pair_is_split([-9e-4, -6e-4, -3e-4, 5e-4, 8e-4, 11e-4])
    assert not pair_is_split([-9e-4] * 3 + [11e-4] * 3)


@pytest.mark.parametrize("mixed", [False, True])
def test_simulated_transmitters_are_found_however_they_are_filed(scene, mixed):
    truth = np.broadcast_to(np.arange(4)[:, None, None], scene.samples.shape[:3])
    samples, truth = (x.swapaxes(0, 1) if mixed else x for x in (scene.samples, truth))
    found = emitters.discover(list(samples.reshape(5 if mixed else 20, -1, 3000)))
    assert adjusted_rand_score(truth.ravel(), found.labels) == 1
    assert [(device.recordings, device.confidence > 0.99) for device in found.devices] == [(5, True)] * 4


def test_the_table_lists_each_devices_files_and_unseen_drift_is_warned_of(scene):
    once, often = emitters.discover(list(scene.samples[:2, 0])), emitters.discover(list(scene.samples[0]))
    assert "drift was assumed" in once.warnings[-1]
    assert often.warnings == ()
    assert often.display_tables(9)[0].rows[0][-1] == "recording 1, recording 2, recording 3 and 2 more"


def test_one_transmitter_is_one_device_and_a_lone_burst_is_none(scene):
    found = emitters.discover([*scene.samples[0], scene.samples[1, 0, :1]])
    assert [(len(device.bursts), device.nearest) for device in found.devices] == [(25, None)]
    assert [(burst.source, burst.row) for burst in found.unassigned] == [("recording 6", 0)]


@pytest.mark.slow
def test_the_lora_boards(data):
    found = emitters.discover(data / "lora")
    assert len(found.devices) == 4
    assert adjusted_rand_score(np.arange(240) // 60, found.labels) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("files", ["room0", "room3", "wired3", "room?"])
def test_the_lora_boards_from_few_files(data, files):
    found = emitters.discover(sorted((data / "lora").glob(f"*/{files}.npz")))
    assert adjusted_rand_score(np.arange(4).repeat(len(found.labels) // 4), found.labels) > 0.9


@pytest.mark.slow
def test_bursts_of_unequal_lengths_are_written_as_enroll_takes_them(scene, rng, tmp_path):
    for number in range(3):
        bursts = [
            record[: 3000 - 300 * row] for own in scene.samples[:2] for row, record in enumerate(own[number])
        ]
        stream = np.concatenate(
            [part for burst in bursts for part in (complex_noise(rng, 5000, 0.063), burst)]
        )
        write_recording(tmp_path / "air" / f"{number}.npz", stream, sample_rate=scene.sample_rate)
    found = emitters.discover(tmp_path / "air", output=tmp_path / "found")
    assert [len(device.bursts) for device in found.devices] == [15, 15]
    known = emitters.enroll(tmp_path / "found")
    assert (known.recordings, known.records, known.accuracy) == (6, 30, 1)
    names = [emitters.identify(known, own[4], scene.sample_rate).emitter for own in scene.samples]
    assert names == [f"device{found.labels[0] + 1}", f"device{found.labels[-1] + 1}", None, None]


def test_a_rerun_replaces_its_own_files_and_no_others(scene, tmp_path):
    emitters.discover(list(scene.samples[:3, 0]), output=tmp_path)
    emitters.discover(scene.samples[0, 0], output=tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == [
        "1-recording.npz",
        "device1",
        "discovery.json",
    ]
    with pytest.raises(InputError, match="is an input"):
        emitters.discover(tmp_path, output=tmp_path, overwrite=True)
    (tmp_path / "device1").rename(tmp_path / "van")
    with pytest.raises(InputError, match="not part of an earlier discovery"):
        emitters.discover(scene.samples[0, 0], output=tmp_path)
    emitters.discover(scene.samples[0, 0], output=tmp_path, overwrite=True)
    assert (tmp_path / "van" / "1-recording.npz").exists()


def test_bursts_whose_carrier_cannot_be_measured_make_no_devices(rng):
    levels = rng.choice([-3, -1, 1, 3], (40, 200)).repeat(8, axis=1)
    found = emitters.discover(
        np.exp(0.21j * np.cumsum(levels, axis=1)) + complex_noise(rng, levels.shape, 0.01)
    )
    assert (found.devices, len(found.unassigned)) == ([], 40)
    assert "cannot be measured" in found.warnings[0]


def test_csi_and_silence_are_refused(rng):
    with pytest.raises(InputError, match="CSI changes"):
        emitters.discover(1 + complex_noise(rng, (20, 52), 0.01))
    with pytest.raises(InputError, match="no burst"):
        emitters.discover(complex_noise(rng, 30000))
