import pytest

from rfsense import emitters, studies
from rfsense.recordings import write_recording
from rfsense.studies.demo import emitters as demo
from rfsense.studies.papers import emitters as paper


@pytest.fixture
def small(monkeypatch):
    """The whole study on shorter and fewer records, with the two quick classifiers."""
    monkeypatch.setattr(
        paper, "simulate", lambda **given: emitters.simulate(**given | {"records": 5, "samples": 1024})
    )
    monkeypatch.delitem(paper.ESTIMATORS, "svm")


@pytest.mark.slow
def test_every_pipeline_is_swept_and_the_default_beats_them(small, tmp_path):
    for name, own in emitters.simulate(
        transmitters=2, recordings=2, records=12, samples=1024
    ).recordings.items():
        for number, records in enumerate(own):
            write_recording(tmp_path / name / f"{number}.npy", records)
    result = studies.study("emitters", None, quick=True, jobs=1, data=tmp_path)
    for table, swept in (
        ("train-snr", "train_snr_db"),
        ("test-snr", "test_snr_db"),
        ("test-share", "test_share"),
    ):
        cells = {
            (row["features"], row["classifier"], row["split"], row[swept]) for row in result.tables[table]
        }
        assert len(cells) == (11 * 2 + 1) * 2 * 3
    held_out = [row for row in result.tables["operating-point"] if row["split"] == "recording"]
    assert held_out[0]["classifier"] == "drift"
    assert (
        held_out[0]["accuracy"]
        > 0.9
        > 0.6
        > max(r["accuracy"] for r in held_out if r["features"] != "hardware")
    )
    assert result.claims[0].verdict != "holds"
    assert result.tables["own-recordings"][0]["accuracy"] > 0.9


@pytest.mark.slow
def test_the_demo_tells_its_transmitters_apart():
    assert float(demo.section(0).blocks[1].values["Accuracy, by recording split"].rstrip("%")) > 95
