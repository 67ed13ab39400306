import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pytest

import rfsense
from rfsense import InputError, Status, studies
from rfsense.core.records import detail
from rfsense.core.result import DetectionResult


@dataclass(frozen=True)
class Hit:
    cell: int
    range_m: float | None


@dataclass(frozen=True, kw_only=True)
class Hits(DetectionResult[Hit]):
    status: Status
    others: Sequence[Hit] = ()
    picture: object = detail(default=None)


def hits(count, source="<b>.npy"):
    return Hits(
        source=source,
        method="m",
        basis="exact",
        pfa=0.1,
        tests=10,
        detections=[Hit(cell, None) for cell in range(count)],
        status=Status.of(count > 0, conclusive=True),
        picture=np.ones(10**5),
        warnings=("<i>",),
    )


def test_the_repr_counts_lists_and_stays_short():
    text = repr(hits(50_000, "x" * 10_000))
    assert "status='detected', detections=<50,000>" in text
    assert len(text) < 300


def test_a_notebook_gets_the_first_rows_and_no_markup_of_the_users():
    page = hits(1000)._repr_html_()
    assert "the first 20 of 1,000" in page
    assert "&lt;b&gt;.npy" in page and "<b>" not in page and "<i>" not in page
    assert "<th>cell</th></tr>" in page  # without the column that is empty


@pytest.mark.parametrize(("name", "rows"), [(None, 3), ("detections", 3), ("others", 0)])
def test_a_data_frame_has_every_field_even_without_rows(name, rows):
    assert hits(3).to_pandas(name).shape == (rows, 2)
    assert list(hits(0).to_pandas(name)) == ["cell", "range_m"]


def test_to_pandas_says_what_it_needs(monkeypatch):
    with pytest.raises(InputError, match="choose from detections, others"):
        hits(1).to_pandas("targets")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"rfsense\[pandas\]"):
        hits(1).to_pandas()


def test_a_status_is_its_word():
    assert Status.of(False, conclusive=False) == "cannot-tell"
    assert [status.present for status in map(Status, ("occupied", "no-signal", "cannot-tell"))] == [
        True,
        False,
        None,
    ]
    assert type(hits(0).to_dict()["status"]) is str
    assert '"status": "not-detected"' in pickle.loads(pickle.dumps(hits(0))).to_json()


def test_plot_refuses_what_it_cannot_draw():
    with pytest.raises(InputError, match="ndarray"):
        rfsense.plot(np.ones(3))
    with pytest.raises(InputError, match="`index`"):
        rfsense.plot(hits(1), 1)


def test_a_studys_result_is_like_any_other():
    design = studies.Design(
        studies.SensingBlock(), ["energy"], studies.Sweep(snr_db=[-9, 0], pfa=0.1, trials=200)
    )
    result = pickle.loads(pickle.dumps(studies.study(design, jobs=1)))
    assert list(result.to_pandas("pd")["snr_db"]) == [-9, 0]
    assert rfsense.plot(result, -1) is result.figures["false-alarms"]
    assert "<table>" in result._repr_html_() and len(repr(result)) < 200
