import pytest

from rfsense import studies
from rfsense.studies.papers.subspace import causes


@pytest.mark.slow
def test_the_study_reproduces_its_documented_findings(monkeypatch):
    monkeypatch.setitem(causes.ADMM_TRIALS, True, 3)
    monkeypatch.setitem(causes.SLACK_TRIALS, True, 100)
    result = studies.study("subspace", None, quick=True, jobs=1)
    tables = result.tables
    area = {
        (row["scene"], row["detector"]): row["auc"] for row in tables["fig3-summary"] + tables["fig4-summary"]
    }
    for scene, eq5, eq4 in [
        ("homogeneous", 0.82, 0.89),
        ("partially-homogeneous", 0.81, 0.88),
        ("non-stationary", 0.82, 0.89),
        ("heterogeneous", 0.87, 0.93),
    ]:
        found = [area[scene, name] for name in ("proposed", "eq. 5", "eq. 4")]
        assert found == pytest.approx([eq5, eq5, eq4], abs=0.02)
        assert area[scene, "rfsense default"] > area[scene, "proposed"] + 0.05
    pooled = [row["pd"] for row in tables["pooling"] if row["knows"] == "true covariance shape"]
    assert pooled == pytest.approx([0.12, 0.35, 0.44, 0.53, 0.58, 0.60], abs=0.09)
    assert all(row["failed_as_printed"] == 1 for row in tables["admm"])
    verdicts = {claim.paper: claim.verdict for claim in result.claims}
    assert verdicts["as good"] == verdicts["follows it closely"] == "holds"
    assert verdicts["outperforms it"] == verdicts["a large gap"] == "does not hold"
