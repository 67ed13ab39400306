"""What users stored with each release opens whole, and gives the answers that the release gave."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat

from rfsense import emitters, presence, ris, stats, studies
from rfsense.stats.montecarlo.store import Store, unpack

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))


def stored(part):
    """Each stored file of one kind, with what its release made of it."""
    cases = [
        pytest.param(folder / name, answer, id=f"{folder.name}/{name}")
        for folder in RELEASES
        for name, answer in json.loads((folder / "answers.json").read_text())[part].items()
    ]
    assert cases
    return pytest.mark.parametrize(("path", "answer"), cases)


@stored("presence_models")
def test_a_presence_model_gives_its_old_answer_and_saves_again(path, answer, tmp_path):
    again = shutil.copy(path, tmp_path)
    presence.load_model(path).save(again)
    for model in map(presence.load_model, (path, again)):
        found = presence.detect(path.with_name("room.npz"), 10, model=model)
        assert {"method": model.method, "score": found.score, "status": found.status} == answer


@stored("emitter_models")
def test_an_emitter_model_names_the_same_transmitters_and_saves_again(path, answer, tmp_path):
    again = shutil.copy(path, tmp_path)
    emitters.load_model(path).save(again)
    for model in map(emitters.load_model, (path, again)):
        assert model.transmitters == list(answer)
        for name, before in answer.items():
            found = emitters.identify(model, path.with_name(f"{name}.npz"))
            assert found.nearest == before["nearest"]
            assert found.status in (before["status"], "unsure")


@stored("calibrations")
def test_a_calibration_keeps_its_threshold_and_saves_again(path, answer, tmp_path):
    again = shutil.copy(path, tmp_path)
    stats.load_calibration(path).save(again)
    for law in map(stats.load_calibration, (path, again)):
        assert {"threshold": law.threshold(0.05), "lower_tail": law.lower_tail} == answer


def reflection_matrix(path):
    """Φ, read as the manual tells users to."""
    if path.suffix == ".csv":
        return np.diag(1j ** np.loadtxt(path, delimiter=","))
    if path.suffix == ".npy":
        return values if (values := np.load(path)).ndim == 2 else np.diag(values)
    parts = dict(np.load(path)) if path.suffix == ".npz" else loadmat(path)
    matrix = np.diag(parts["coefficients"].ravel())
    return (
        matrix - 2 * matrix @ parts["mirrors"].T @ parts["mirrors"].conj() if "mirrors" in parts else matrix
    )


@stored("settings")
def test_a_surface_setting_means_what_a_new_one_does_and_may_be_replaced(path, answer, tmp_path):
    channel, incident = (np.load(path.with_name(name)) for name in ("channel.npy", "incident.npy"))
    again = Path(shutil.copy(path, tmp_path))
    ris.design(channel, incident, **answer["options"]).save(again)
    for file in (path, again):
        gain = np.linalg.norm(channel @ reflection_matrix(file) @ incident) ** 2
        assert 10 * np.log10(gain) == pytest.approx(answer["gain_db"])


def chunks_of(folder):
    with closing(sqlite3.connect(folder / "chunks.sqlite")) as database:
        return dict(database.execute("SELECT key, arrays FROM chunks"))


def pds_of(folder):
    with (folder / "pd.csv").open(newline="") as file:
        return [float(row["pd"]) for row in csv.DictReader(file)]


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_studys_chunks_are_all_read(release, tmp_path):
    folder = shutil.copytree(release / "study", tmp_path / "study")
    chunks = chunks_of(folder)
    assert len(chunks) == json.loads((release / "answers.json").read_text())["study"]["chunks"]
    with closing(Store(folder / "chunks.sqlite")) as store:
        assert all(store.get(key) == packed and unpack(packed) for key, packed in chunks.items())
        assert store.resumed == len(chunks)


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_study_runs_again_in_its_old_folder(release, tmp_path):
    folder = shutil.copytree(release / "study", tmp_path / "study")
    chunks, pds = chunks_of(folder), pds_of(folder)
    result = studies.study(release / "study.toml", folder, quick=True, seed=5, jobs=1)
    assert "seed" in result.warnings[0]  # so the old record was read
    assert pds_of(folder) == pytest.approx(pds, abs=0.06)
    assert chunks.items() < chunks_of(folder).items()
