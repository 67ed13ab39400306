"""How long a command takes when it has almost nothing to do. A first run starts from an empty cache of compiled
code, as after installing; the input is the job's default simulation. The usual script is a whole Python process
that reads the same one-second capture, thresholds `scipy.signal.spectrogram` and labels what is left."""

import sys

from benchmarks.harness import Row, time_command, time_program

USUAL_SCRIPT = """
import sys
import numpy as np
from scipy import ndimage, signal
samples = (np.fromfile(sys.argv[1], np.uint8).astype(np.float32) - 127.5).view(np.complex64)
power = signal.spectrogram(samples, window="hann", nperseg=256, noverlap=128, detrend=False, return_onesided=False)[2]
print(len(ndimage.find_objects(ndimage.label(power > 20 * np.median(power))[0])))
"""


def rows(folder):
    scan, sense, radar, room = (folder / f"{name}.npz" for name in ("scan", "sense", "radar", "room"))
    for job, path in (("spectrum", scan), ("sense", sense), ("radar", radar), ("presence", room)):
        yield Row(
            f"`rfsense simulate {job}`", "default", time_command("simulate", job, "-o", path, repeats=1)
        )
    time_command("simulate", "emitters", "-o", folder / "fleet", repeats=1)
    yield Row("`rfsense --help`", "", time_command("--help", repeats=5))
    time_command("simulate", "spectrum", "-o", capture := folder / "capture_433.92M_2Msps.cu8", repeats=1)
    ours = time_command("spectrum", "scan", capture, repeats=6)
    script = time_program(sys.executable, "-c", USUAL_SCRIPT, capture, repeats=5)
    yield Row("`rfsense spectrum scan`", "1 s at 2 MS/s", ours, "usual script", script)
    commands = {
        "spectrum scan": [scan],
        "spectrum sense": [sense, "--block", 256],
        "radar detect": [radar, "--axes", "range,pulse"],
        "presence detect": [room],
        "emitters evaluate": [folder / "fleet"],
        "demo": ["--report", folder / "demo.html"],
    }
    for name, arguments in commands.items():
        cache = {"NUMBA_CACHE_DIR": str(folder / name)}
        for run in ("first run", "second run"):
            yield Row(f"`rfsense {name}`", run, time_command(*name.split(), *arguments, repeats=1, env=cache))
