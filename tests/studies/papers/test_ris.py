import numpy as np
import pytest

from rfsense import studies
from rfsense.studies.demo.ris import section
from rfsense.studies.papers.ris import common, detection, estimation, schemes

TRIALS = 500


@pytest.mark.slow
def test_the_study_sets_every_claim_beside_both_methods(monkeypatch):
    monkeypatch.setattr(detection, "_TRIALS", {common.SMALL: 16 * TRIALS, common.PAPER: 32})
    monkeypatch.setattr(estimation, "_TRIALS", dict.fromkeys(estimation._TRIALS, 1))
    monkeypatch.setattr(schemes, "_ELEMENTS", (8,))
    monkeypatch.setattr(schemes, "LIVE_SCHEMES", ("group-wise", "beam-search"))
    result = studies.study("ris", None, quick=True, jobs=1)
    assert set(result.tables) == {
        "fig2-errors",
        "fig3-roc",
        "fig4-correlation",
        "required-snr",
        "false-alarms",
    }
    assert {row["size"] for row in result.tables["fig2-errors"]} == {
        common.SMALL,
        common.PAPER,
        common.SQUARE,
    }
    assert {row["snr_db"] for row in result.tables["fig4-correlation"]} == {-10, -15}
    match = {"size": common.SMALL, "scheme": "GLRT, optimal Φ", "pfa": 0.01}
    expected = np.array([0.91, 0.39, 0.085])
    errors = np.array(common.column(result.tables["fig3-roc"], "pd", **match)) - expected
    assert np.all(np.abs(errors) < 0.005 + 3 * np.sqrt(expected * (1 - expected) / TRIALS))
    verdicts = {claim.paper: claim.verdict for claim in result.claims}
    assert verdicts["the GLRT beats the energy detector at every SNR"] == "holds"
    assert (
        verdicts["eq. 14 estimates h"] == verdicts["eq. 13 estimates the transmit power"] == "does not hold"
    )


@pytest.mark.slow
def test_the_demo_finds_what_the_papers_scheme_misses():
    drawn = section(0)
    facts = drawn.blocks[1].values
    assert (drawn.title, facts["Beam search"], facts["Paper's scheme"]) == ("Surface", "detected", "missed")
