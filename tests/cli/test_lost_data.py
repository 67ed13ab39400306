"""With an output's name forgotten, the shell puts a recording in its place. No command may then replace it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import typer

from rfsense.cli.commands import application, run
from rfsense.cli.options import OUTPUTS
from rfsense.learning import save_model
from rfsense.recordings import write_recording

SCAN = "spectrum scan capture"
DESIGN = "ris design --channel surface.channel.npy --incident surface.incident.npy --bits 2"
IDENTIFY = "emitters identify radios.model burst.sigmf-meta"
#: A command line that ends in an output's option, and the extensions that this output can have.
WRITERS = {
    f"{SCAN} --csv": ".csv",
    f"{SCAN} --annotate": ".sigmf-meta .sigmf",
    "spectrum survey capture --save": ".json",
    "spectrum survey capture --csv": ".csv",
    "spectrum survey capture --occupancy-csv": ".csv",
    f"{DESIGN} --output": ".npy .npz .mat .csv .txt",
    "presence detect room --frame-rate 20 --csv": ".csv",
    "presence train rooms --output": ".model",
    "emitters enroll radios --output": ".model",
    f"{IDENTIFY} --annotate": ".sigmf-meta",
    "threshold calibrated --from values.npy --pfa 0.1 --save": ".json",
    "radar detect cube --axes range,pulse --csv": ".csv",
    "radar detect cube --axes range,pulse --report": ".html",
}
#: `--report` is checked in one place for every command, and these folders have tests of their own.
TESTED_ELSEWHERE = {
    "emitters discover --output",
    "spectrum scan --extract",
    "spectrum survey --extract",
    "study --output",
}


@pytest.fixture(scope="module")
def treasures(scenes, tmp_path_factory):
    """A user's files, of every extension that an output can have."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("treasures")
    samples = rng.normal(0, 0.1, (16, 2)) @ [1, 1j]  # as long as a surface's setting
    for suffix in (".npy", ".npz", ".mat", ".csv", ".sigmf-meta", ".sigmf", ".cu8"):
        write_recording(folder / f"mine{suffix}", samples, sample_rate=1e6)
    np.savetxt(folder / "codes.csv", rng.integers(0, 256, (4000, 2)), "%d", ",")
    np.savetxt(folder / "mine.txt", samples.real)
    (folder / "lone.sigmf-data").write_bytes(samples.tobytes())
    (folder / "mine.html").write_text("<!doctype html><title>Notes</title>")
    (folder / "mine.json").write_text('{"format_version": 1, "values": [1, 2]}')
    save_model(folder / "mine.model", "another job", {})
    np.save("values.npy", rng.exponential(size=500))
    bursts = "simulate emitters -o raw --bursts --transmitters 1 --recordings 1 --records 3"
    assert run(bursts.split()) == 0
    for half in Path("raw/tx1").iterdir():
        shutil.copy(half, f"burst{half.suffix}")
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def commands(group=None, words=()):
    for name, command in (group or typer.main.get_command(application())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        elif "simulate" not in words:
            yield " ".join((*words, name)), {flag for each in command.params for flag in each.opts}


def test_every_output_of_every_command_is_tested_here():
    for name, flags in commands():
        assert ("--overwrite" in flags) == bool(flags & set(OUTPUTS)), name
        for option in flags & set(OUTPUTS) - {"--report"}:
            is_tested = any(line.startswith(name) and line.endswith(option) for line in WRITERS)
            assert is_tested or name == "demo" or f"{name} {option}" in TESTED_ELSEWHERE, (name, option)


@pytest.mark.slow
@pytest.mark.parametrize("line", WRITERS)
def test_no_file_of_another_kind_is_replaced(cli, treasures, line, tmp_path):
    treasures = shutil.copytree(treasures, tmp_path / "copy")
    before = contents(treasures)
    for name in before:
        done = cli(*line.split(), treasures / name)
        assert contents(treasures).items() >= before.items(), name
        if name.endswith(tuple(WRITERS[line].split())):
            assert done.status == 2, name
            assert f"{name} would be overwritten" in done.err and "--overwrite" in done.err


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.slow
def test_overwrite_replaces_any_file_and_a_rerun_its_own(cli, treasures, line, tmp_path):
    folder = shutil.copytree(treasures, tmp_path / "copy")
    for path in (folder / f"mine{suffix}" for suffix in WRITERS[line].split()):
        assert cli(*line.split(), path, "--overwrite").status == 0
        assert path.read_bytes() != (treasures / path.name).read_bytes()
        done = cli(*line.split(), path)
        assert done.status == 0, done.err


@pytest.mark.parametrize("name", [name for name, flags in commands() if "--report" in flags])
def test_no_report_replaces_another_page(cli, treasures, name):
    needed = {"emitters enroll": "radios -o new.model", "emitters identify": "radios.model capture"}
    arguments = needed.get(name, "" if name in ("demo", "ris design", "ris size") else "capture")
    done = cli(*name.split(), *arguments.split(), "--report", treasures / "mine.html")
    assert (done.status, "is not an earlier report" in done.err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["report.html", "study.json", "false-alarms.csv", "false-alarms.png"])
def test_a_study_replaces_only_a_studys_files(cli, tmp_path, name):
    (tmp_path / "a.toml").write_text(
        'detectors = ["energy"]\n[scene]\nkind = "sensing"\n[sweep]\npfa = 0.1\n'
    )
    (tmp_path / name).write_text("I,Q\n1,2\n")
    line = "study", tmp_path / "a.toml", "-o", tmp_path, "--quick"
    assert f"{name} would be overwritten" in cli(*line).err
    assert (tmp_path / name).read_text() == "I,Q\n1,2\n"
    assert cli(*line, "--overwrite").status == 0
    (tmp_path / "study.json").unlink()  # as after a first run that was killed
    assert cli(*line).status == 0
