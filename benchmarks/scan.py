"""`spectrum scan` on simulated 8-bit captures with every receiver flaw, on all cores. A sparse capture has one
5 ms burst a second, and the Wi-Fi one 1,900 packets a second at 20 MS/s. The bare spectrogram is
`scipy.signal.spectrogram` (256, overlap 128, no detrending, blocks of a million samples), which detects nothing;
the usual script adds a median threshold and `ndimage.label`. Both read the same file. Commands include start-up."""

import shutil

import numpy as np
from scipy import ndimage, signal

import rfsense
from benchmarks.harness import Row, time_call, time_command, time_program


def capture(path, **scene):
    rfsense.recordings.write_recording(path, rfsense.spectrum.simulate(seed=7, **scene).blocks())
    return path


def repeated(path, times):
    target = path.with_name(f"x{times}_{path.name}")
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
    def scan(path, **options):
        return time_call(lambda: rfsense.spectrum.scan(path, **options), repeats=2)

    small = capture(folder / "small_433.92M_2000k.cu8", duration_s=1, bursts=10, burst_s=5e-3)
    part = capture(folder / "sparse_433.92M_2000k.cu8", duration_s=10, bursts=10, burst_s=5e-3)
    wifi = capture(folder / "wifi_2437M_20Msps.cu8", duration_s=0.25, scene="wifi")
    sparse = repeated(part, 5)
    ours, bare = scan(sparse), time_call(lambda: bare_spectrogram(sparse), repeats=2, warm=False)
    yield Row("`scan`", "200 MB, sparse", ours, "bare spectrogram", bare)
    script = time_call(lambda: usual_script(part), 1, warm=False).scaled(5)
    yield Row("`scan`", "200 MB, sparse", ours, "usual script", script)
    if shutil.which("rtl_433"):
        envelope = time_program("rtl_433", "-R", 0, "-A", "-r", sparse)
        fixed = scan(sparse, resolution_hz=2e6 / 256)
        yield Row("`scan`, one resolution", "200 MB, sparse", fixed, "`rtl_433 -R 0 -A`", envelope)
    script = time_call(lambda: usual_script(wifi), 1, warm=False)
    yield Row("`scan`", "0.25 s of Wi-Fi", scan(wifi), "usual script", script)
    longer = repeated(wifi, 10)
    yield Row("`scan`", "2.5 s of Wi-Fi", time_call(lambda: rfsense.spectrum.scan(longer), 1, warm=False))
    yield Row("`scan`", "1 s at 2 MS/s", scan(small), "usual script", time_call(lambda: usual_script(small)))
    for size, path in (
        ("1 s at 2 MS/s", small),
        ("200 MB, sparse", sparse),
        ("2 GB, sparse", repeated(sparse, 10)),
    ):
        yield Row(
            "`rfsense spectrum scan`", size, time_command("spectrum", "scan", path, "--json", repeats=1)
        )
