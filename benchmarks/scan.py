"""`spectrum scan` on simulated 8-bit captures with every receiver flaw, on all cores. A sparse capture has one
5 ms burst a second and a busy one sixty. The bare spectrogram is `scipy.signal.spectrogram` (256, overlap 128,
no detrending, blocks of a million samples), which detects nothing; the usual script adds a median threshold
and `ndimage.label`. Both read the same file. Commands include start-up."""

import shutil

import numpy as np
from scipy import ndimage, signal

import rfsense
from benchmarks.harness import Row, time_call, time_command, time_program


def capture(folder, name, seconds, bursts_per_second):
    path = folder / f"{name}_433.92M_2000k.cu8"
    scene = rfsense.spectrum.simulate(
        duration_s=seconds, bursts=seconds * bursts_per_second, burst_s=5e-3, seed=7
    )
    rfsense.recordings.write_recording(path, scene.blocks())
    return path


def repeated(path, name, times):
    target = path.with_name(f"{name}_433.92M_2000k.cu8")
    with target.open("wb") as file:
        for _ in range(times):
            file.write(path.read_bytes())
    return target


def spectrograms(path):
    with path.open("rb") as file:
        while (codes := np.fromfile(file, np.uint8, 2_000_000)).size:
            samples = (codes.astype(np.float32) - 127.5).view(np.complex64)
            yield signal.spectrogram(
                samples, window="hann", nperseg=256, noverlap=128, detrend=False, return_onesided=False
            )[2]


def bare_spectrogram(path):
    for _ in spectrograms(path):
        pass


def usual_script(path):
    for power in spectrograms(path):
        ndimage.find_objects(ndimage.label(power > 20 * np.median(power))[0])


def rows(folder):
    small, sparse = capture(folder, "small", 1, 10), capture(folder, "sparse", 50, 1)
    busy = repeated(capture(folder, "dense", 10, 60), "busy", 5)
    ours = time_call(lambda: rfsense.spectrum.scan(sparse), memory=True)
    bare = time_call(lambda: bare_spectrogram(sparse), repeats=2, warm=False)
    yield Row("`scan`", "200 MB, sparse", ours, "bare spectrogram", bare, 2)
    yield Row(
        "`scan`",
        "200 MB, sparse",
        ours,
        "usual script",
        time_call(lambda: usual_script(sparse), 1, warm=False),
        10,
    )
    if shutil.which("rtl_433"):
        envelope = time_program("rtl_433", "-R", 0, "-A", "-r", sparse)
        yield Row("`scan`", "200 MB, sparse", ours, "`rtl_433 -R 0 -A`", envelope, 1)
    yield Row(
        "`scan`",
        "200 MB, busy",
        time_call(lambda: rfsense.spectrum.scan(busy)),
        "bare spectrogram",
        bare,
        2 / 3,
    )
    short = time_call(lambda: rfsense.spectrum.scan(small))
    yield Row("`scan`", "1 s at 2 MS/s", short, "usual script", time_call(lambda: usual_script(small)), 2)
    for size, path in (
        ("1 s at 2 MS/s", small),
        ("200 MB, sparse", sparse),
        ("2 GB, sparse", repeated(sparse, "long", 10)),
    ):
        yield Row("`rfsense spectrum scan`", size, time_command("spectrum", "scan", path, "--json"))
    yield Row(
        "`rfsense spectrum scan --report`",
        "200 MB, busy",
        time_command("spectrum", "scan", busy, "--report", folder / "r.html"),
    )
