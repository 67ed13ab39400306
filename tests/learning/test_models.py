import pickle
import zipfile

import numpy as np
import pytest
import skops.io
from sklearn.svm import SVC

from rfsense.core.errors import InputError
from rfsense.learning import load_model, models, save_model

STATE = {
    "weights": np.arange(600.0).reshape(2, 300),
    "names": np.array(["é", "=b"]),
    "nested": {"gamma": np.float64(0.5), "count": np.int64(3), "steps": ["a", None, True, (1, 2.5)]},
}


@pytest.fixture
def saved(tmp_path):
    save_model(tmp_path / "model.skops", "presence", STATE)
    return tmp_path / "model.skops"


def test_plain_values_come_back_whole(saved):
    np.testing.assert_equal(load_model(saved, "presence", dict), STATE)


def test_file_does_not_depend_on_scikit_learn(saved):
    assert b"sklearn" not in zipfile.ZipFile(saved).read("schema.json")


def test_estimator_objects_are_not_saved(tmp_path):
    with pytest.raises(TypeError, match="plain values"):
        save_model(tmp_path / "model.skops", "presence", {"svm": SVC()})
    assert not list(tmp_path.iterdir())


def test_other_kind_later_format_and_missing_file_are_named(saved, monkeypatch):
    with pytest.raises(InputError, match="model for presence"):
        load_model(saved, "emitters", dict)
    with pytest.raises(InputError, match="cannot be read"):
        load_model(saved.with_name("missing"), "presence", dict)
    monkeypatch.setattr(models, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="upgrade"):
        load_model(saved, "presence", dict)


def test_pickle_is_refused_without_being_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    (tmp_path / "model.pkl").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(InputError, match="not an rfsense model"):
        load_model(tmp_path / "model.pkl", "presence", dict)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content", [SVC(), [1], {"a": 1}, {"rfsense": 1, "kind": "presence", "state": SVC()}]
)
def test_foreign_skops_file_is_refused(tmp_path, content):
    skops.io.dump(content, tmp_path / "foreign.skops")
    with pytest.raises(InputError, match="not an rfsense model"):
        load_model(tmp_path / "foreign.skops", "presence", dict)


def test_damage_is_refused_or_changes_nothing(saved, rng):
    whole = saved.read_bytes()
    refused = 0
    for position in rng.integers(len(whole), size=150):
        saved.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            np.testing.assert_equal(load_model(saved, "presence", dict), STATE)
        except InputError:
            refused += 1
    assert refused > 100


def test_oversized_archive_is_refused(saved, monkeypatch):
    monkeypatch.setattr(models, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more"):
        load_model(saved, "presence", dict)
