import numpy as np
import pytest

from rfsense.emitters import DriftClassifier
from rfsense.emitters.classify.strangers import calibrate, fit_gate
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
    assert fit_gate(DriftClassifier(), train).score(test.features, test.labels) > 0.93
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
        model, (of_records, of_recordings) = (
            fit_gate(DriftClassifier(), train),
            calibrate(DriftClassifier(), train),
        )
        records = of_records(model.typicality(test.features))
        recordings = of_recordings(model.typicality(test.features, test.recordings))
        rates.append([np.mean(records < np.log(pfa)), np.mean(recordings < np.log(pfa))])
    of_records, of_recordings = np.mean(rates, axis=0) / pfa
    assert 0.4 < of_records < 1.3
    assert 0.1 < of_recordings < 1.3
