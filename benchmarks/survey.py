"""`spectrum survey` beside the `scan` that it contains, on simulated 8-bit captures with every receiver flaw. The
sparse capture has one 5 ms burst a second, each of another kind. The Wi-Fi one has 1,900 packets a second and the
hopper 1,600, at 20 MS/s. The archive is one capture of 1 s with ten bursts under many names, and its times
include starting the command and its workers."""

import os
from functools import partial

import numpy as np

import rfsense
from benchmarks.harness import Row, time_call, time_command

ARCHIVE = 400


def capture(path, **scene):
    rfsense.recordings.write_recording(path, rfsense.spectrum.simulate(seed=7, **scene).blocks())
    return path


def sweep_log(path, sweeps=600, hops=40, bins=256):
    """An rtl_power log of 100 MHz, in which one channel in a hundred is in use."""
    rng = np.random.default_rng(7)
    with path.open("w") as file:
        for sweep, hop in np.ndindex(sweeps, hops):
            power = rng.gamma(64, 1 / 64, bins) * np.repeat(1 + 9 * (rng.random(bins // 4) < 0.01), 4)
            levels = ", ".join(f"{level:.2f}" for level in 10 * np.log10([*power, power[-1]]) - 30)
            edges = f"{400_000_000 + 2_560_000 * hop}, {402_560_000 + 2_560_000 * hop}, 10000.00"
            print(f"2024-05-01, 12:{sweep // 60:02d}:{sweep % 60:02d}, {edges}, 64, {levels}", file=file)
    return path


def rows(folder):
    captures = {
        "40 MB, sparse": capture(folder / "sparse_433.92M_2000k.cu8", duration_s=10, bursts=10, burst_s=5e-3),
        "20 MB, Wi-Fi": capture(folder / "wifi_2437M_20Msps.cu8", duration_s=0.5, scene="wifi"),
        "20 MB, a hopper": capture(folder / "hopper_2437M_20Msps.cu8", duration_s=0.5, scene="hopper"),
        "49 MB log of sweeps": sweep_log(folder / "sweeps.csv"),
    }
    for size, path in captures.items():
        ours, scan = (
            time_call(partial(job, path), 2) for job in (rfsense.spectrum.survey, rfsense.spectrum.scan)
        )
        yield Row("`survey`", size, ours, "`scan`", scan)
    small = capture(folder / "small_433.92M_2000k.cu8", duration_s=1, bursts=10, burst_s=5e-3)
    archive = [folder / f"{number}_433.92M_2000k.cu8" for number in range(ARCHIVE)]
    for path in archive:
        os.link(small, path)
    two, one = (
        time_command("spectrum", "survey", *archive, "--json", "--jobs", n, repeats=1) for n in (2, 1)
    )
    yield Row("`rfsense spectrum survey --jobs 2`", f"{ARCHIVE} files of 4 MB", two, "`--jobs 1`", one)
