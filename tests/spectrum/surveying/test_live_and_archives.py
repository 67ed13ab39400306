import csv
import gc
import json
import os
import subprocess
import threading
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from rfsense import emitters
from rfsense.core.errors import InputError
from rfsense.recordings import write_recording
from rfsense.spectrum import Burst, Event, archives, scan, scan_files, simulate, survey
from rfsense.spectrum.scanning.steps import Stretch
from rfsense.spectrum.surveying.description import Heard
from rfsense.spectrum.surveying.hearing import Batch
from rfsense.spectrum.surveying.likeness import Keying
from rfsense.spectrum.surveying.tally import Tally

RATE = 250e3


def cu8(bursts, duration, seed=0):
    samples = simulate(duration_s=duration, sample_rate=RATE, bursts=bursts, flaws=(), seed=seed).samples
    return np.clip(samples.view(np.float32) * 127.5 + 128, 0, 255).astype(np.uint8).tobytes()


@pytest.mark.parametrize(
    ("jammer", "modulation"),
    [
        (Burst(2, 6, 4e4, 4e4, 5, "tone"), "tone"),
        (Burst(2, 6, -9e4, 2e4, 10, "noise-like"), None),
        (Burst(2, 6, -125e3, 125e3, 12, "noise-like"), None),
    ],
    ids=["tone", "band", "barrage"],
)
def test_a_jammer_is_reported_within_two_seconds_and_once(tmp_path, jammer, modulation):
    data, pipe, heard, signals, in_time = cu8([jammer], 6), tmp_path / "pipe", threading.Event(), [], []
    os.mkfifo(pipe)
    survey(
        np.frombuffer(data, np.uint8).reshape(-1, 2), RATE
    )  # compiles, which the writer should not wait for

    def write():
        with pipe.open("wb") as file:
            file.write(data[: 2 * int(3.5 * RATE)])
            file.flush()
            in_time.append(heard.wait(60))
            file.write(data[2 * int(3.5 * RATE) :])

    threading.Thread(target=write, daemon=True).start()
    survey(pipe, RATE, format="cu8", on_signal=lambda signal: (signals.append(signal), heard.set()))
    assert in_time == [True]
    assert [(s.modulation, round(s.first_s, 1)) for s in signals] == [(modulation, 2)]


@pytest.mark.slow
def test_the_command_prints_a_line_for_each_signal_of_a_pipe(command, cli, tmp_path):
    meter = [Burst(t, t + 0.05, 5e4, 7e4, 8, "fsk") for t in (0.2, 1.2, 2.2)]
    (tmp_path / "usual.cu8").write_bytes(cu8(meter, 2.5))
    cli("spectrum", "survey", tmp_path / "usual.cu8", "--rate", RATE, "--save", tmp_path / "usual.json")
    arguments = "spectrum survey - --format cu8 --rate 250k --events --baseline usual.json --csv signals.csv"
    data = cu8([*meter, Burst(1.5, 1.6, -6e4, -4e4, 8, "ook")], 3, seed=1)
    done = subprocess.run(
        [*command, *arguments.split()], input=data, capture_output=True, cwd=tmp_path, check=True
    )
    assert [(s["modulation"], s["new"]) for s in map(json.loads, done.stdout.splitlines())] == [
        ("fsk", False),
        ("ook", True),
    ]
    assert [row["count"] for row in csv.DictReader((tmp_path / "signals.csv").read_text().splitlines())] == [
        "1",
        "3",
    ]


@pytest.mark.slow
def test_the_tally_of_a_day_takes_no_more_memory_than_that_of_its_first_hours():
    tally, sizes = Tally(np.linspace(-1e5, 1e5, 9), None, None, False, lambda _: None), []

    def day():
        for start in range(0, 86_400, 20):
            events = [
                Event(t, t + 0.5, 5e4, 7e4, 20, None, None, None, None, False)
                for t in range(start, start + 20, 20)
            ]
            heard = [Heard(event, False, Keying("fsk", 5e3)) for event in events]
            yield Batch([Stretch(start, start + 20, ((-125e3, 125e3),), None, None, 4)], heard, begun=heard)
            if start in (4 * 3600, 86_380):
                gc.collect()
                sizes.append(tracemalloc.get_traced_memory()[0])
        yield Batch(scan=last)

    last = scan(simulate(duration_s=0.01, bursts=0, seed=0).samples, RATE)
    tracemalloc.start()
    try:
        tally.add(day())
    finally:
        tracemalloc.stop()
    result, _ = tally.finish()
    assert [(s.count, s.period_s, s.duty) for s in result.signals] == [(4320, 20, pytest.approx(0.025))]
    assert [hour.channels[6] for hour in result.hours] == pytest.approx([0.025] * 24)
    assert sizes[1] - sizes[0] < 100_000


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Files of which the third is damaged half way, and the fifth is missing."""
    monkeypatch.setattr(archives, "_START_S", 0)
    monkeypatch.chdir(tmp_path)
    names = [f"{number}_433.92M_250k.cf32" for number in range(7)]
    for number, name in enumerate(names):
        bursts = [Burst(0.05, 0.1, 5e4, 7e4, 8, "fsk"), Burst(0.2, 0.25, -7e4, -5e4, 8, "ook")][
            : 1 + number % 2
        ]
        samples = simulate(
            duration_s=1.2 if number == 2 else 0.3, sample_rate=RATE, bursts=bursts, flaws=(), seed=number
        ).samples
        samples[-1] *= np.nan if number == 2 else 1
        samples.tofile(name)
    os.remove(names[4])  # noqa: PTH107
    return names


def outcome(cli, verb, names, *options):
    done = cli("spectrum", verb, *names, "--json", "--csv", f"{verb}.csv", *options)
    named = [name for name in names if name in done.err]
    with open(f"{verb}.csv") as table:  # noqa: PTH123
        return done.status, named, done.lines, table.read()


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["scan", "survey"])
def test_processes_and_a_cluster_give_the_same_as_one_core(cli, archive, verb):
    from distributed import LocalCluster

    status, named, lines, _ = expected = outcome(cli, verb, archive, "--jobs", 1)
    assert (status, named) == (2, [archive[2], archive[4]])
    counts = (
        [len(line["detections"]) for line in lines]
        if verb == "scan"
        else [s["count"] for s in lines[0]["signals"]]
    )
    assert counts == {"scan": [1, 2, 2, 2, 1], "survey": [3, 5]}[verb]
    assert outcome(cli, verb, archive, "--jobs", 2) == expected
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        assert outcome(cli, verb, archive, "--scheduler", cluster.scheduler_address) == expected


@pytest.mark.slow
def test_a_file_that_kills_its_worker_costs_no_other(archive):
    def work(name, threads):
        return os._exit(1) if name == "fatal" else name.upper()

    found = list(archives.each_recording(work, ["a", "b", "fatal", "c", "d", "e", "f", "g"], 2, None))
    assert "fatal: the worker died" in str(found.pop(2))
    assert found == list("ABCDEFG")


def test_files_are_scanned_in_order_and_a_bad_one_is_handed_over(archive):
    errors = []
    results = scan_files(archive, jobs=1, on_error=errors.append, min_snr_db=3)
    assert ([result.source[0] for result in results], len(errors)) == (list("01356"), 2)
    with pytest.raises(InputError, match=archive[2]):
        list(scan_files(archive, jobs=1))


@pytest.mark.slow
def test_extracted_signals_are_enrolled_and_their_senders_then_named(cli, tmp_path):
    def capture(name, seed, order):
        meter = [Burst(t, t + 0.03, 5e4, 7e4, 12, "fsk") for t in np.arange(0.05, 2, 0.25)]
        link = [
            Burst(t, t + 0.04, -8e4, -4e4, 12, "ofdm") for t in np.arange(0.06, 2, 0.2)
        ]  # at times together
        scene = simulate(duration_s=2.1, sample_rate=RATE, bursts=[*meter, *link][order], flaws=(), seed=seed)
        write_recording(tmp_path / name, scene.samples, sample_rate=RATE, center_frequency=433e6)
        return tmp_path / name

    first, folder = capture("first", 1, slice(None)), tmp_path / "signals"
    survey(first, extract=folder)
    assert {path.name: len(list(path.glob("*.sigmf-meta"))) for path in folder.iterdir()} == {
        "signal01": 10,
        "signal02": 8,
    }
    for name, low in (("signal01", -8e4), ("signal02", 5e4)):
        for path in (folder / name).glob("*.sigmf-meta"):
            assert [round(event.low_hz, -4) for event in scan(path).detections] == [low], path
    assert cli("emitters", "enroll", folder, "-o", tmp_path / "known.model").status == 0
    named = cli(
        "spectrum", "survey", capture("second", 2, slice(None)), "--model", tmp_path / "known.model", "--json"
    ).json
    assert [signal["emitter"] for signal in named["signals"]] == ["signal01", "signal02"]
    stranger = SimpleNamespace(status="unknown", emitter=None)
    signals = survey(first, identify=lambda _: stranger).signals
    assert [(s.emitter, s.strangers) for s in signals] == [(None, 10), (None, 8)]
    survey(capture("third", 3, slice(3)), extract=folder)
    assert sorted(str(path.relative_to(folder)) for path in folder.rglob("*-meta")) == [
        f"signal01/burst00{n}.sigmf-meta" for n in (1, 2, 3)
    ]
    write_recording(folder / "signal01/burst001", np.ones(8) * 1j)
    with pytest.raises(InputError, match="would be overwritten"):
        survey(first, extract=folder)


def test_spurs_are_counted_apart_and_not_extracted(tmp_path):
    meter = [Burst(t, t + 0.03, 5e4, 7e4, 12, "fsk") for t in (0.05, 0.3)]
    samples = simulate(duration_s=0.5, sample_rate=RATE, bursts=meter, flaws=(), seed=0).samples
    samples = samples + samples.std() * np.exp(-0.6j * np.arange(len(samples)))
    result = survey(samples, RATE, extract=tmp_path / "signals")
    assert "1 signal and 1 carrier in 0.5 s" in result.headline()
    assert [path.name for path in (tmp_path / "signals").iterdir()] == ["signal01"]


@pytest.mark.slow
def test_an_extracted_burst_is_one_record_though_it_interrupts_the_receiver_s_spurs(data, tmp_path):
    folder = tmp_path / "senders"
    survey([data / "rtl433" / f"{name}_433.92M_250k.cu8" for name in ("cresta", "upm")], extract=folder)
    model = emitters.enroll(folder)
    counts = [len(emitters.identify(model, path).bursts) for path in folder.glob("*/*.sigmf-meta")]
    assert counts == [1] * 6
