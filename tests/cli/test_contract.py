"""What users' scripts rely on, checked on every command alike."""

import os
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import rfsense
from rfsense.cli import output
from rfsense.recordings import write_recording

# The process hides libraries' warnings, so this is where one is noticed.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

DETECTION = "source method pfa tests expected_false_alarms detections"
CELL = "range block doppler spatial_frequency statistic p_value"
DESIGN = "ris design --channel surface.channel.npy --incident surface.incident.npy"
#: Each command line, the fields of its result, and the fields of each entry of its lists.
FIELDS = {
    "info capture": ("format shape dtype samples sample_rate center_frequency", {}),
    "threshold kelly --n 8 --k 32 --snr-db 12": ("threshold pd", {}),
    "spectrum scan capture": (
        DETECTION,
        {"detections": "start_s end_s low_hz high_hz snr_db", "carriers": "low_hz high_hz snr_db"},
    ),
    "spectrum survey capture --channels -200k:200k:100k": (
        "signals channels",
        {
            "signals": "low_hz high_hz modulation symbol_rate count period_s duty first_s last_s snr_db new",
            "channels": "low_hz high_hz occupancy",
        },
    ),
    "spectrum sense antennas --block 256 --noise antennas.noise.sigmf-meta": (
        DETECTION,
        {"detections": "capture block statistic p_value"},
    ),
    "radar detect cube --axes range,pulse --cpi 16": (DETECTION, {"detections": CELL, "targets": CELL}),
    "ris sense surface": (DETECTION, {"detections": "statistic p_value"}),
    DESIGN: ("gain_db", {}),
    "ris size --elements 8 --snapshots 64 --method known-channel": ("snr_db", {}),
    "presence detect room --frame-rate 20": (
        f"{DETECTION} status present",
        {"detections": "range_bin range_m breaths_per_minute p_value"},
    ),
    "presence evaluate rooms --folds 2": ("accuracy sensitivity specificity confusion split", {}),
    "emitters evaluate radios": ("accuracy confusion split", {}),
    "emitters discover radios": ("devices", {"devices": "bursts confidence"}),
    "emitters identify radios.model radios/tx1/rec1.npz": ("emitter scores", {"bursts": "emitter scores"}),
}
DETECTORS = [line for line, (fields, _) in FIELDS.items() if fields.startswith(DETECTION)]
TAKE_PFA = [
    *DETECTORS,
    *(line for line in FIELDS if line.startswith(("threshold", "ris size", "emitters ev", "emitters id"))),
]


def name(line):
    return " ".join(line.split()[:2])


def refusal(done):
    assert (done.status, done.out) == (2, "")
    (message,) = done.err.splitlines()
    assert message.startswith("rfsense: error: ")
    return message


@pytest.mark.slow
@pytest.mark.parametrize("line", FIELDS, ids=name)
def test_a_simulation_gives_the_promised_fields(cli, scenes, line):
    fields, lists = FIELDS[line]
    result = cli(*line.split(), "--json").json
    assert set(fields.split()) <= result.keys()
    assert isinstance(result["warnings"], list)
    for key, entry_fields in lists.items():
        assert set(entry_fields.split()) <= result[key][0].keys()
    if line in DETECTORS:
        assert result["pfa"] == (1e-6 if name(line) in ("spectrum scan", "radar detect") else 1e-3)
        assert result["expected_false_alarms"] == pytest.approx(result["pfa"] * result["tests"])


@pytest.mark.parametrize(
    "line",
    [*FIELDS, "presence train rooms -o trained.model", "emitters enroll radios -o enrolled.model"],
    ids=name,
)
@pytest.mark.slow
def test_every_result_is_at_home_in_python(cli, scenes, line, monkeypatch):
    results = []
    monkeypatch.setattr(output, "reworded", lambda result: results.append(result) or result)
    assert cli(*line.split()).status == 0
    result = results[0]
    copy = pickle.loads(pickle.dumps(result))
    assert copy.to_json() == result.to_json()
    assert len(repr(result)) < 600
    assert "<table>" in copy._repr_html_()
    assert isinstance(getattr(result, "status", rfsense.Status.KNOWN), rfsense.Status)
    frame, listed = copy.to_pandas(), result.to_dict().get("detections")
    assert len(frame.columns) and len(frame)
    if listed:
        assert (len(frame), list(frame)) == (len(listed), list(listed[0]))
    figure = rfsense.plot(copy)
    assert any(axes.has_data() or axes.tables for axes in figure.axes)
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("line", [line for line in FIELDS if not line.startswith(("info", "thr"))], ids=name)
def test_every_job_takes_the_shared_options(cli, line):
    listed = set(re.findall(r"--[a-z-]+", cli(*name(line).split(), "--help").out))
    assert {"--json", "--report", "--jobs"} <= listed
    if line in DETECTORS:
        assert {"--pfa", "--false-alarms-per-hour", "--format", "--var", "--rate"} <= listed


@pytest.mark.slow
@pytest.mark.parametrize("line", TAKE_PFA, ids=name)
def test_an_impossible_pfa_is_refused(cli, scenes, line):
    for pfa in ("0", "1", "-0.1", "nan", "inf"):
        assert "--pfa" in refusal(cli(*line.split(), "--json", "--pfa", pfa))


@pytest.mark.parametrize("line", DETECTORS, ids=name)
def test_a_pfa_of_1e_15_is_met(cli, scenes, line):
    result = cli(*line.split(), "--json", "--pfa", "1e-15").json
    assert result["pfa"] == 1e-15
    assert all(found.get("p_value", 0) <= 1e-15 for found in result["detections"])


@pytest.mark.parametrize("line", DETECTORS, ids=name)
def test_a_bad_input_is_named_and_the_rest_go_on(cli, scenes, line, tmp_path):
    broken = tmp_path / "broken.npy"
    np.save(broken, np.full((8, 4096), np.nan, "c8"))
    noun, verb, *rest = line.split()
    done = cli(noun, verb, tmp_path / "absent.npy", broken, *rest, "--json")
    assert (done.status, len(done.lines)) == (2, 1)
    errors = [message for message in done.err.splitlines() if "error" in message]
    assert ["absent.npy" in errors[0], "broken.npy" in errors[1], len(errors)] == [True, True, 2]


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.slow
def test_single_precision_files_of_any_scale_give_the_same_detections(
    cli, scenes, scale, tmp_path, monkeypatch
):
    def numbers(line):
        found = cli(*line.split(), "--json").json["detections"]
        entries = [
            (key, value) for one in found for key, value in one.items() if isinstance(value, int | float)
        ]
        return [value for key, value in entries if key not in ("power_dbfs", "p_value")]

    expected = [numbers(line) for line in DETECTORS]
    for path in [*scenes.glob("*.sigmf-meta"), *scenes.glob("*.npy")]:
        recording = rfsense.open(path)
        samples = (recording.read() * scale).astype("c8" if recording.dtype.kind == "c" else "f4")
        write_recording(
            tmp_path / path.name, samples, sample_rate=recording.sample_rate, metadata=recording.metadata
        )
    monkeypatch.chdir(tmp_path)
    for line, before in zip(DETECTORS, expected, strict=True):
        assert numbers(line) == pytest.approx(before, rel=1e-2), line


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        ("spectrum scan capture --annotate capture", "capture.sigmf-data"),
        ("spectrum scan --csv surface.noise.npy capture", "surface.noise.npy"),
        ("ris sense surface --report surface.channel.npy", "surface.channel.npy"),
        (f"{DESIGN} -o surface.incident.npy", "surface.incident.npy"),
        ("presence train rooms -o rooms/1_yes.npz", "rooms/1_yes.npz"),
        ("emitters enroll radios -o radios/tx1/rec1.npz", "radios/tx1/rec1.npz"),
        ("emitters enroll radios --add-to radios.model -o radios.model", "radios.model"),
        ("demo --report cube.sigmf-data", "cube.sigmf-data"),
    ],
)
def test_no_output_replaces_a_recording_or_a_model(cli, scenes, line, victim):
    before = Path(victim).read_bytes()
    assert "overwritten" in refusal(cli(*line.split()))
    assert Path(victim).read_bytes() == before


def test_an_input_named_like_a_page_is_not_replaced(cli, scenes, tmp_path):
    page = shutil.copy("capture.sigmf-data", tmp_path / "capture.html")
    assert "is an input" in refusal(
        cli("spectrum", "scan", page, "--format", "cf32", "--report", page, "--overwrite")
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("spectrum scan capture --csv both --report both", "two outputs"),
        ("spectrum scan capture --report cube.sigmf-meta/page.html", "not a folder"),
        ("radar detect cube --range-start inf", "--range-start"),
        ("ris sense surface --jobs 0", "--jobs"),
        ("simulate radar -o new.npy --cnr-db 1e6", "--cnr-db"),
        ("simulate radar -o new.npy --targets -1", "targets"),
        ("simulate ris -o new.npz --rate 0", "--rate"),
        ("simulate sense -o new.npy --blocks 99999999999999999999", "--blocks"),
        *((f"simulate {job} -o .", "folder") for job in ("spectrum", "sense", "radar", "ris", "presence")),
        (f"simulate radar -o {os.devnull}", "device"),
    ],
)
def test_absurd_options_are_refused_before_anything_is_written(cli, scenes, line, cause):
    before = set(scenes.iterdir())
    assert cause in refusal(cli(*line.split()))
    assert set(scenes.iterdir()) == before


def test_a_name_cannot_drive_the_terminal(cli, tmp_path):
    path = tmp_path / "\x1b[2Jclear.npy"
    np.save(path, np.ones(8))
    done = cli("info", path, f"{path}.absent")
    assert "?[2Jclear" in done.out
    assert "?[2Jclear" in done.err
    assert cli("info", path, "--json").json["source"] == str(path)
