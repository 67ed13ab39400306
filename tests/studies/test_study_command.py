import csv
import json
import sys

import pytest

from rfsense import InputError, stats, studies

STUDY = """
title = "<b>Kelly</b> $x$"
seed = 4
detectors = ["kelly", "amf"]

[[scene]]
name = "=calm $\\\\bad$"
kind = "radar"
n = 4

[sweep]
snr_db = {start = 0, stop = 20, step = 5}
pfa = 0.01
k = [8, 16]
"""
SHORT = 'detectors = ["energy"]\n[scene]\nkind = "sensing"\n[sweep]\npfa = 0.01\n'


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_a_study_file_gives_tables_figures_a_report_and_its_record(cli, tmp_path):
    (tmp_path / "my study.TOML").write_text(STUDY, encoding="utf-8-sig")
    out = tmp_path / "out"
    result = cli("study", tmp_path / "my study.TOML", "-o", out, "--jobs", 1, "--json").json
    assert result["warnings"] == []
    assert {path.name for path in out.iterdir()} == {*result["files"], "chunks.sqlite"}
    for name in ("pd", "roc", "required-snr", "false-alarms"):
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (out / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert table(out / f"{name}.csv")[0]["scene"] == "'=calm $\\bad$"
    for row in table(out / "required-snr.csv"):
        exact = stats.law(row["detector"], n=4, k=int(row["k"])).required_snr_db(0.9, 0.01)
        assert float(row["required_snr_db"]) == pytest.approx(exact, abs=0.2)
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;Kelly" in page
    assert page.count("data:image/png") == 4
    record = json.loads((out / "study.json").read_text())
    assert (record["format_version"], record["settings"]["seed"]) == (1, 4)
    assert record["settings"]["sweep"]["k"] == [8, 16]
    assert {"rfsense", "numpy", "python"} <= set(record["versions"])


@pytest.mark.slow
def test_changed_settings_are_named_and_give_a_fresh_runs_tables(cli, tmp_path):
    file = tmp_path / "short.toml"

    def run(text, folder, *options):
        file.write_text(text)
        result = cli("study", file, "-o", tmp_path / folder, "--json", *options).json
        return result, (tmp_path / folder / "false-alarms.csv").read_bytes()

    first = run(SHORT, "reused")[1]
    changed, second = run(SHORT + "m = 32", "reused", "--seed", 9)
    assert "differed in seed, sweep.m" in changed["warnings"][0]
    assert changed["resumed_chunks"] == 0
    assert first != second == run(SHORT + "m = 32", "fresh", "--seed", 9)[1]
    restored, third = run(SHORT, "reused")
    assert (restored["computed_chunks"], third) == (0, first)


@pytest.mark.slow
def test_people_get_a_table_and_a_default_folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short.toml").write_text(SHORT)
    run = cli("study", "short.toml", "--quick")
    assert "energy" in run.out
    assert "short-study/report.html" in run.out
    assert int(table(tmp_path / "short-study" / "false-alarms.csv")[0]["trials"]) < 5000


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed =", "sede =", "'sede' (did you mean 'seed'?)"),
        ("n = 4", "n = 4\ncluter = 'k'", "'cluter' (did you mean 'clutter'?)"),
        ("n = 4", "n = 4\nseed = 3", "belongs above the first table"),
        ("snr_db =", "snr_dB =", "'snr_dB' (did you mean 'snr_db'?)"),
        ("step =", "stpe =", "'stpe'"),
        ("step = 5", "step = 1e-9", "snr_db must go up"),
        ("step = 5", "step = 0", "snr_db must go up"),
        ('"amf"', '"amff"', "'amff' (did you mean 'amf'?)"),
        ('"amf"', '"amf/tylor"', "'tylor' (did you mean 'tyler'?)"),
        ('["kelly", "amf"]', '"kelly"', "detectors must be a list"),
        ('"radar"', '"sonar"', "'sonar'"),
        ("kind =", "knid =", "knid"),
        ("[8, 16]", "[8, 3]", "k is 3"),
        ("[8, 16]", "[]", "k from 1 to"),
        ("n = 4", "n = 4.5", "n cannot be 4.5"),
        ("n = 4", "n = '4'", "n cannot be '4'"),
        ("n = 4", "n = 1e9", "n cannot be"),
        ("n = 4", "clutter = 'student'\nshape = 1", "shape of student clutter"),
        ("n = 4", "correlation = 1.5", "correlation cannot be 1.5"),
        ("n = 4", "interference = [0.25]", "doppler and interference"),
        ("n = 4", "signal = [1]", "signal"),
        ("pfa = 0.01", "pfa = 0", "pfa cannot be 0"),
        ("pfa = 0.01", "pfa = [0.1, 1]", "pfa cannot be 1"),
        ("pfa = 0.01", "pfa = nan", "pfa cannot be nan"),
        ("pfa = 0.01", "pd = 1e-4", "pd cannot be"),
        ("pfa = 0.01", "precision = -1", "precision cannot be -1"),
        ("pfa = 0.01", "trials = 0", "trials cannot be 0"),
        (
            "pfa = 0.01",
            "pfa = 1e-9\ntrials = 1000\nthreshold = 'measured'\nmodel = 'samples'",
            "out of reach",
        ),
        ("pfa = 0.01", "pfa = ", "not valid TOML"),
    ],
)
def test_a_fault_in_the_file_is_named_before_any_work(cli, tmp_path, old, new, message):
    (tmp_path / "bad.toml").write_text(STUDY.replace(old, new))
    run = cli("study", tmp_path / "bad.toml", "-o", tmp_path / "out")
    assert (run.status, run.out) == (2, "")
    assert "bad.toml" in run.err
    assert message in run.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["subspce"], "did you mean 'subspace'"),
        (["missing.toml"], "cannot read missing.toml"),
        (["ris", "--pfa", "0.1"], "--pfa is for the false-alarms study"),
        (["false-alarms"], "--data"),
        (["false-alarms", "--data", "nowhere"], "does not exist"),
        (["false-alarms", "--data", "."], "inside --data"),
        (["false-alarms", "--pfa", "1"], "--pfa"),
    ],
)
def test_bad_usage_is_explained(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    run = cli("study", *arguments)
    assert run.status == 2
    assert message in run.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("module", "options", "extra"),
    [("cupy", {"device": "cuda"}, "gpu"), ("distributed", {"scheduler": "tcp://127.0.0.1:0"}, "dask")],
)
def test_a_missing_extra_is_named(monkeypatch, module, options, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"rfsense\[{extra}\]"):
        studies.study("false-alarms", **options)
