import numpy as np
import pytest

from rfsense.emitters import DriftClassifier
from rfsense.emitters.classify.drift_model import DriftSettings
from rfsense.emitters.classify.strangers import Answers, Thresholds, fit_model, try_folds, try_strangers
from rfsense.emitters.classify.table import Table


def draw(rng, centres, recordings, records, drift=0.3):
    label = np.repeat(np.arange(len(centres)), recordings * records)
    recording = np.arange(len(label)) // records
    drifts = drift * rng.normal(size=(recording.max() + 1, centres.shape[1]))
    return Table(
        centres[label] + drifts[recording] + 0.5 * rng.normal(size=drifts[recording].shape), label, recording
    )


def test_features_that_only_tell_recordings_apart_count_for_little(rng):
    centres, drift = np.outer(range(4), [4] + [0] * 10), np.r_[0.1, [20] * 10]
    train, test = draw(rng, centres, 3, 20, drift), draw(rng, centres, 20, 5, drift)
    assert (
        DriftClassifier()
        .fit(train.features, train.labels, train.recordings)
        .score(test.features, test.labels)
        > 0.93
    )
    assert DriftClassifier().fit(train.features, train.labels).score(test.features, test.labels) < 0.88


def test_angles_wrap_and_missing_features_are_skipped(rng):
    table = draw(rng, np.array([[0.0, 0.0], [8.0, 9.0]]), 3, 20)
    features = table.features * [1 / 20, 1]
    features[:, 0] %= 1
    model = DriftClassifier(angles=[0]).fit(features, table.labels, table.recordings)
    assert model.predict([[0.99, np.nan], [0.01, np.nan], [0.4, np.nan], [np.nan, 9]]).tolist() == [
        0,
        0,
        1,
        1,
    ]
    assert model.typicality([[0.99, 0]]) > np.log(0.1)


@pytest.mark.parametrize("pfa", [0.1, 0.01])
def test_known_transmitters_are_turned_away_at_about_the_stated_rate(rng, pfa):
    rates = []
    for _ in range(12):
        centres = 3 * rng.normal(size=(7, 6))
        train, test = draw(rng, centres, 4, 15), draw(rng, centres, 30, 5)
        thresholds = Thresholds.learn(DriftSettings(), train)
        answers = thresholds.judge(fit_model(DriftSettings(), train), test.features, pfa)[0]
        votes = [answers.of(rows).vote()[2] for rows in test.by_recording()]
        rates.append([np.mean(answers.status == "unknown"), votes.count("unknown") / len(votes)])
    of_records, of_recordings = np.mean(rates, axis=0) / pfa
    assert 0.4 < of_records < 1.5
    assert of_recordings < 1


def test_two_recordings_each_do_not_make_known_transmitters_strangers(rng):
    votes = []
    for _ in range(40):
        centres = 20 * rng.normal(size=(2, 3))
        train, test = draw(rng, centres, 2, 6, drift=1), draw(rng, centres, 5, 6, drift=1)
        gate = fit_model(DriftSettings(), train)
        answers = Thresholds.learn(DriftSettings(), train).judge(gate, test.features, 0.01)[0]
        votes += [answers.of(rows).vote()[2] for rows in test.by_recording()]
    assert votes.count("unknown") <= 0.02 * len(votes)


def test_with_one_recording_each_the_steady_feature_decides(rng):
    centres, drift = np.outer(range(5), [30, 0, 0, 0]), np.array([1, 30, 30, 30])
    train, test = draw(rng, centres, 1, 8, drift), draw(rng, centres, 20, 2, drift)
    told, untold = (
        DriftClassifier(steady=steady)
        .fit(train.features, train.labels, train.recordings)
        .score(test.features, test.labels)
        for steady in ([0], [])
    )
    assert told > 0.9 > 0.75 > untold


def trials(table):
    folds = table.held_out(table.recordings)
    known = try_folds(DriftSettings(), table, folds, 0.01)
    return known.recordings, try_strangers(DriftSettings(), table, 0.01).recordings


def test_a_few_wild_records_do_not_let_strangers_in(rng):
    table = draw(rng, 8 * rng.normal(size=(5, 4)), 5, 20)
    table.features[::15] += 30 * rng.normal(size=table.features[::15].shape)
    known, strangers = trials(table)
    assert np.mean(known == "right") >= 0.88
    assert set(strangers) == {"unknown"}


def test_strays_in_the_few_recordings_of_several_records_do_not_let_strangers_in(rng):
    table = draw(rng, np.array([[0.0], [100.0]]), 8, 1)
    strays = Table(rng.uniform(-100, 200, (4, 1)), np.zeros(4, int), np.array([0, 0, 1, 1]))
    joined = Table(
        *(np.concatenate(pair) for pair in zip(vars(table).values(), vars(strays).values(), strict=True))
    )
    own, stranger = (
        DriftClassifier().fit(joined.features, joined.labels, joined.recordings).typicality([[100.2], [80.0]])
    )
    assert own > np.log(0.05) > np.log(0.01) > stranger


def test_a_feature_that_often_fails_does_not_excuse_a_stranger_into_a_name(rng):
    table = draw(rng, np.array([[0.0] + [0] * 5, [100.0] + [0] * 5]), 6, 12)
    table.features[::6, 0] += 300 * rng.normal(size=24)
    thresholds, gate = Thresholds.learn(DriftSettings(), table), fit_model(DriftSettings(), table)
    votes = [thresholds.judge(gate, np.eye(1, 6) * at, 0.01)[0].vote()[2] for at in (100, 160)]
    assert votes[0] == "known" != votes[1]


def test_the_right_carrier_alone_earns_no_name_where_the_enrolled_bursts_showed_more(rng):
    """The last feature is the waveform's. Another waveform lacks the others, and a faint signal blurs them."""
    table = draw(rng, np.c_[12 * np.arange(4), 4 * rng.normal(size=(4, 5)), np.zeros(4)], 5, 10)
    table = Table(np.c_[table.features, np.full_like(table.features, 0.5)], table.labels, table.recordings)
    gate = DriftSettings(with_errors=True, shared=[6])
    thresholds, fitted = Thresholds.learn(gate, table), fit_model(gate, table)
    own, lacking, blurred, unlike = np.tile(np.r_[fitted.means[1], [0.5] * 7], (4, 1, 1))
    lacking[:, 1:4], blurred[:, 8:13], unlike[:, 6] = np.nan, 20, 2.7
    statuses = [thresholds.judge(fitted, row, 1e-3)[0].status[0] for row in (own, lacking, blurred, unlike)]
    assert statuses == ["known", "unsure", "unsure", "unsure"]


def test_another_classifiers_wrong_pick_is_unsure_not_unknown(rng):
    table = draw(rng, np.array([[0.0], [50.0]]), 5, 10)
    thresholds, gate = Thresholds.learn(DriftSettings(), table), fit_model(DriftSettings(), table)
    answers = thresholds.judge(gate, np.array([[0.0], [25.0]]), 0.01, scores=np.array([[0, 1], [0, 1]]))[0]
    assert answers.status.tolist() == ["unsure", "unknown"]


def test_a_waveform_of_its_own_earns_a_transmitter_no_name(rng):
    """Any other device of its kind would share it."""
    table = draw(rng, np.array([[0.0, 0], [500.0, 0]]), 5, 10)
    for shared, answer in (((), "right"), ((0,), "unsure")):
        trial = try_folds(DriftSettings(shared=shared), table, table.held_out(table.recordings), 0.01)
        assert np.mean(trial.recordings == answer) >= 0.8


def test_transmitters_that_barely_differ_are_never_named(rng):
    """Their accuracy is high, but any stranger would land on one of them."""
    known, strangers = trials(draw(rng, np.array([[0.0], [3.0], [6.0]]), 5, 10))
    assert "right" not in known
    assert "wrong" not in {*known, *strangers}


def test_twins_are_unsure_while_the_others_are_named(rng):
    table = draw(rng, np.array([[0.0, 0], [0.1, 0], [20, 5], [-9, 30]]), 5, 10)
    thresholds, gate = Thresholds.learn(DriftSettings(), table), fit_model(DriftSettings(), table)
    named = thresholds.judge(gate, table.features, 0.01, recordings=table.recordings)[0].status == "known"
    assert not named[:100].any()
    assert named[100:].mean() > 0.75


def test_a_stranger_of_the_same_model_shows_against_the_transmitters_own_drift(rng):
    """It differs a little in every feature, and by less than the other transmitters drift."""
    centres, gate = 3 * rng.normal(size=(4, 40)), DriftSettings(decorrelate=True)
    table = draw(rng, centres, 8, 24, drift=np.repeat([0.1, 0.6, 0.6, 0.6], 8)[:, None])
    thresholds, fitted = Thresholds.learn(gate, table), fit_model(gate, table)

    def votes(centre):
        shown = draw(rng, centre[None], 10, 24, drift=0.1)
        return [
            thresholds.judge(fitted, shown[rows].features, 0.01)[0].vote()[2] for rows in shown.by_recording()
        ]

    assert votes(centres[0]) == ["known"] * 10
    assert "known" not in votes(centres[0] + 0.6 * rng.choice([-1, 1], 40))


def test_records_that_each_fit_but_all_lie_to_one_side_are_not_named(rng):
    table = draw(rng, np.array([[0.0], [30.0], [70.0]]), 6, 30, drift=0.02)
    thresholds, gate = Thresholds.learn(DriftSettings(), table), fit_model(DriftSettings(), table)
    votes = [
        thresholds.judge(gate, shift + 0.5 * rng.normal(size=(30, 1)), 0.01)[0].vote()[2]
        for shift in (0, 0.9, 9)
    ]
    assert votes == ["known", "unsure", "unknown"]


@pytest.mark.parametrize(
    ("bursts", "answer"),
    [
        ("000?", "0"),
        ("00??", "?"),
        ("0011", "?"),
        ("00012", "0"),
        ("00112", "?"),
        ("xxx0", "x"),
        ("xx0?", "?"),
    ],
)
def test_a_recording_has_the_answer_of_most_of_its_bursts(bursts, answer):
    words = {"?": "unsure", "x": "unknown"}
    nearest = np.array([int(mark) if mark.isdigit() else 1 for mark in bursts])
    status = np.array([words.get(mark, "known") for mark in bursts])
    name, log_p, found = Answers(nearest, np.where(status == "unknown", -9.0, -1.0), status).vote()
    assert found == words.get(answer, "known")
    assert found != "known" or name == int(answer)
    assert (log_p < -5) == (found == "unknown")
