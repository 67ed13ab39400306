import csv

import pytest

from rfsense import stats


def test_every_threshold_and_pd_of_the_reference_table(data):
    with (data.parent / "reference" / "thresholds.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len({row["detector"] for row in rows}) >= 18
    for row in rows:
        pairs = (pair.split("=") for pair in row["params"].split(";"))
        parameters = {name: value if name == "signal" else int(value) for name, value in pairs}
        snr_db = float(row["snr_db"]) if row["snr_db"] else None
        answer = stats.threshold(row["detector"], float(row["pfa"]), snr_db=snr_db, **parameters)
        assert answer.threshold == pytest.approx(float(row["threshold"]), rel=1e-8), row
        if snr_db is not None:
            assert answer.pd == pytest.approx(float(row["pd"]), rel=1e-8), row
