import numpy as np
import pytest

from rfsense import stats


def test_threshold_pd_and_required_snr(cli):
    kelly = "threshold", "kelly", "--pfa", "1e-4", "--n", 8, "--k", 32
    answer = cli(*kelly, "--snr-db", 13, "--json").json
    assert answer["threshold"] == pytest.approx(1 - 1e-4 ** (1 / 25))
    assert cli(*kelly, "--pd", answer["pd"], "--json").json["snr_db"] == pytest.approx(13)
    assert cli(*kelly, "--json").json["pd"] is None
    assert "0.3081690291" in cli(*kelly).out


def test_every_law_and_parameter_is_in_the_help(cli):
    text = "".join(cli("threshold", "--help").out.split())
    for name, definition in stats.LAWS.items():
        assert name in text
        assert all(
            f"--{parameter}" in text for parameter in definition.__dataclass_fields__ if parameter != "name"
        )


def test_a_rate_per_hour(cli):
    answer = cli(
        "threshold", "energy", "--n", "1k", "--false-alarms-per-hour", 36, "--rate", 100, "--json"
    ).json
    assert answer["pfa"] == pytest.approx(1e-4)


def test_a_threshold_that_rounds_to_its_bound_is_flagged(cli):
    assert "rounding" in cli("threshold", "nmf", "--n", 2, "--pfa", "1e-20").err


@pytest.mark.parametrize("name", ["values.npy", "values.csv"])
def test_calibration_from_a_file_and_back(cli, rng, tmp_path, name):
    values, saved = rng.exponential(size=5000), tmp_path / "law.json"
    (np.save if name.endswith("npy") else np.savetxt)(tmp_path / name, values)
    calibrated = "threshold", "calibrated", "--pfa", 0.01, "--json", "--from"
    first = cli(*calibrated, tmp_path / name, "--save", saved).json
    assert first["threshold"] == pytest.approx(np.sort(values)[-50])
    assert first["pfa_interval"][0] < 0.01 < first["pfa_interval"][1]
    assert cli(*calibrated, saved).json == first
    refused = cli("threshold", "calibrated", "--from", saved, "--pfa", "1e-4")
    assert refused.status == 2
    assert "law.json" in refused.err
    assert "too few" in refused.err


@pytest.mark.parametrize(
    "arguments",
    [
        "energy --n 8 --pfa 0",
        "energy --n 8 --pfa 1",
        "energy --n 8 --pd 1",
        "energy --n 8 --snr-db nan",
        "energy --n 8 --pd 0.9 --snr-db 3",
        "energy --n 8 --lower-tail",
        "rao --n 8 --k 8 --pd 0.99",
        "calibrated",
    ],
)
def test_bad_requests_get_one_message(cli, arguments):
    run = cli("threshold", *arguments.split(), "--json")
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
