import numpy as np
import pytest

from rfsense import studies
from rfsense.core.errors import InputError
from rfsense.studies.demo import presence as demo
from rfsense.studies.papers.presence import detectors


@pytest.mark.slow
def test_every_split_is_scored_and_the_papers_sums_are_checked(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(detectors, "_EMPTY_SCENES", {scene: {7: 200} for scene in detectors.SCENES})
    for number in range(4):
        frames = rng.standard_normal((400, 12))
        frames[:, 5:7] += number % 2 * 20 * np.sin(np.arange(400)[:, None] / 20 + [0, np.pi / 2])
        np.save(tmp_path / f"wall{number // 2}_{['no', 'yes'][number % 2]}.npy", frames)
    tables = studies.study("presence", None, quick=True, jobs=1, data=tmp_path).tables
    for split in ("random", "recording", "obstacle"):
        assert min(row["accuracy"] for row in tables[f"{split}-scores"]) > 0.8
    assert tables["detector-accuracy"][0]["accuracy"] == 1
    derived = {(row["method"], row["score"]): row["from_its_matrix"] for row in tables["printed-scores"]}
    assert derived["ga-svm", "specificity"] == pytest.approx(1657 / (1657 + 154))


def test_the_study_asks_for_its_data():
    with pytest.raises(InputError, match="`data`"):
        studies.study("presence", None, quick=True, jobs=1)


def test_the_demo_finds_both_people():
    assert "Detected 2 people (pfa 0.001)." in demo.section(0).blocks
