import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from rfsense import emitters
from rfsense.emitters.methods import PAPER_METHODS
from rfsense.emitters.paper.pipelines import ESTIMATORS


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        emitters.CcaFusion(),
        emitters.CsiFeatures(),
        emitters.DriftClassifier(),
        emitters.DriftClassifier(decorrelate=True),
        emitters.HardwareFeatures(),
        emitters.IntegratedBispectra(),
        emitters.ModulationParameters(),
    ],
    ids=repr,
)
def test_scikit_learn_checks(estimator):
    takes_samples = not isinstance(estimator, emitters.CcaFusion | emitters.DriftClassifier)
    exempt = {"check_complex_data": "IQ samples are complex"} if takes_samples else {}
    results = check_estimator(estimator, expected_failed_checks=exempt, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize(("method", "classifier"), list(zip(PAPER_METHODS, [*ESTIMATORS] * 4, strict=False)))
def test_each_of_the_papers_pipelines_tells_a_distorted_signal_from_a_clean_one(rng, method, classifier):
    labels = np.arange(60) % 2
    clean = rng.normal(size=(60, 1024))
    records = clean + 0.5 * labels[:, None] * clean**2
    pipeline = emitters.paper_pipeline(method, classifier).fit(records[:40], labels[:40])
    assert pipeline[:-1].transform(records).shape == (60, 15 + 4)
    assert pipeline.score(records[40:], labels[40:]) >= 0.8
