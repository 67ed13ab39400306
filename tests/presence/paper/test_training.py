import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from rfsense import presence
from rfsense.core.errors import InputError
from rfsense.learning import load_model, save_model
from rfsense.presence.methods import PIPELINES
from rfsense.presence.paper.ahpd import ahpd_peak
from rfsense.presence.paper.dataset import find_labelled


def recording(rng, present, bins=12):
    frames = rng.standard_normal((100, bins))
    frames[:, 6:8] += 10 * present * np.sin(np.arange(100)[:, None] / 4 + [0, np.pi / 2])
    return frames


@pytest.fixture
def folder(tmp_path, rng):
    for obstacle in ("wood", "wooden_door", "glass"):
        for label in ("front_yes", "no1"):
            np.save(tmp_path / f"{obstacle}_30cm_{label}.npy", recording(rng, "yes" in label))
    return tmp_path


@pytest.fixture(autouse=True)
def small_search(monkeypatch):
    monkeypatch.setattr(presence.GeneticSelector.__init__, "__defaults__", (8, 3, 5.0, 0))


@parametrize_with_checks(
    [presence.RbfSvm(), presence.Envelope(), presence.Ica(), presence.GeneticSelector(4, 2)]
)
def test_estimators_pass_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_svm_decides_as_scikit_learns_does(rng):
    rows, labels = rng.standard_normal((200, 5)), rng.random(200) < 0.5
    ours = presence.RbfSvm().fit(rows, labels)
    theirs = SVC(C=10, gamma=ours.gamma_).fit(rows, labels)
    np.testing.assert_allclose(ours.decision_function(rows), theirs.decision_function(rows), atol=1e-8)


def test_the_search_keeps_what_matters_and_drops_noise(rng):
    rows = rng.standard_normal((600, 24))
    kept = presence.GeneticSelector(20, 20, 1.0).fit(rows, rows[:, 3] * rows[:, 11] > 0).get_support()
    assert kept[[3, 11]].all()
    assert kept.sum() <= 12


def test_ahpd_as_printed_doubles_the_frequency():
    frames = np.outer(np.sin(2 * np.pi * 0.5 * 0.014 * np.arange(512)), np.eye(8)[3])
    printed, corrected = (ahpd_peak(frames, 1 / 0.014, flag) for flag in (False, True))
    assert (printed.hz, corrected.hz) == (pytest.approx(6 / 7.168), pytest.approx(7 / 14.336))
    assert (printed.is_person, corrected.is_person) == (False, True)
    np.testing.assert_allclose(presence.AhpdFilter(0).fit_transform(frames + 5).mean(axis=0), 0, atol=1e-12)


@pytest.mark.parametrize("method", PIPELINES)
def test_a_saved_model_answers_as_the_trained_one_at_any_scale(folder, rng, method):
    model = presence.train(folder, method=method)
    model.save(folder / "model.skops")
    for present in (False, True):
        frames = recording(rng, present)
        result = presence.detect(frames * 1e9, model=folder / "model.skops")
        assert (result.present, result.score) == (present, presence.detect(frames, model=model).score)
    with pytest.raises(InputError, match="trained on 12 real range bins"):
        presence.detect(recording(rng, True, bins=13), model=model)


@pytest.mark.parametrize(
    "change", [lambda svm: svm.pop("weights_"), lambda svm: svm.update(weights_=np.ones(2))]
)
def test_a_model_with_a_missing_or_wrong_array_is_refused(folder, change):
    path = folder / "model.skops"
    presence.train(folder).save(path)
    state = load_model(path, "presence", dict)
    change(state["steps"]["svm"])
    save_model(path, "presence", state)
    with pytest.raises(InputError, match="damaged"):
        presence.load_model(path)


@pytest.mark.parametrize(("split", "folds"), [("recording", 5), ("obstacle", 3)])
def test_no_recording_is_on_both_sides(folder, split, folds):
    trained_on = []

    class Spy(GaussianNB):
        def fit(self, X, y, groups=None):
            trained_on.append(np.bincount(groups, minlength=6))
            return super().fit(X, y)

    result = presence.evaluate(folder, method=Spy(), split=split, jobs=1)
    assert len(trained_on) == folds
    assert set(np.ravel(trained_on)) == {0, 100}
    assert result.confusion.sum() == 600
    assert result.accuracy > 0.95


def test_the_random_split_is_labelled(folder):
    assert "both sides" in presence.evaluate(folder, split="random").warnings[0]


def test_labels_come_from_names_folders_or_a_table(tmp_path):
    names = "wooden_door_30cm_front_yes.csv.xz", "Piano_NO3.CSV", "yes/a.npy", "empty/b.npy", "noise.npy"
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def found():
        return {item.path.name[:5]: (item.present, item.obstacle) for item in find_labelled(tmp_path)[0]}

    assert found() == {
        "woode": (True, "wooden_door"),
        "Piano": (False, "piano"),
        "a.npy": (True, None),
        "b.npy": (False, None),
    }
    assert "noise.npy" in find_labelled(tmp_path)[1][0]
    (tmp_path / "labels.csv").write_text("file;label;obstacle\nnoise.npy;1;brick\nyes/a.npy;no;\n")
    assert found() == {"noise": (True, "brick"), "a.npy": (False, None)}
    (tmp_path / "labels.csv").write_text("noise.npy,yes\nlost.npy,no\n")
    with pytest.raises(InputError, match="line 2"):
        found()


def test_unlike_recordings_and_a_single_class_are_named(folder, rng):
    np.save(folder / "z_yes.npy", recording(rng, True, bins=20))
    with pytest.raises(InputError, match=r"z_yes\.npy has 20 real"):
        presence.train(folder)
    for path in folder.glob("*_yes.npy"):
        path.unlink()
    with pytest.raises(InputError, match="no recording labelled yes"):
        presence.evaluate(folder)


def test_a_format_admits_recordings_of_any_name(folder):
    for path in folder.glob("*.npy"):
        path.rename(path.with_suffix(".radar"))
    (folder / "model_yes.skops").touch()
    assert presence.train(folder, format="npy").recordings == 6
