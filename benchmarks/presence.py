"""The inputs are the 60 recordings of `uwb-nlos`, unpacked to CSV, if `RFSENSE_DATA` has them, and otherwise 60
simulated ones of the same size. The command's peer is a Python process that only reads them with
`numpy.loadtxt`. `follow` judges 30 s every 3 s. The genetic search runs 40 generations of 50 on 10,650 frames; its
peer is the same search with a full `SVC` fit as the fitness, extrapolated from the time of one such fit on 80% of
the features.
"""

import lzma
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.svm import SVC

from benchmarks.harness import Row, Timing, time_call, time_command, time_program
from rfsense import presence
from rfsense.presence.paper.estimators import typical_distance

FRAME_RATE = 1 / 0.014
LOADTXT = "import sys, numpy\nfor name in sys.argv[1:]: numpy.loadtxt(name, delimiter=',')"


def recordings(folder):
    public = sorted(Path(os.environ.get("RFSENSE_DATA", folder), "uwb-nlos").glob("*/*/*.csv.xz"))
    for number, packed in enumerate(public):
        (folder / f"{number:02}_{packed.stem}").write_bytes(lzma.decompress(packed.read_bytes()))
    for number in range(0 if public else 60):
        people = [presence.Person(snr_db=20)] * (number % 2)
        scene = presence.simulate(people, duration_s=512 / FRAME_RATE, frame_rate=FRAME_RATE, seed=number)
        name = f"{number:02}_{'yes' if people else 'no'}.csv"
        np.savetxt(folder / name, scene.samples[:, :256] / 100, "%.10f", ",")
    return sorted(folder.glob("*.csv"))


def rows(folder):
    files = recordings(folder)
    ours = time_command("presence", "detect", *files, "--frame-rate", FRAME_RATE, "--json")
    peer = time_program(sys.executable, "-c", LOADTXT, *files)
    yield Row("rfsense presence detect", "60 CSV files of 512 × 256", ours, "numpy.loadtxt alone", peer)
    arrays = [np.loadtxt(file, delimiter=",") for file in files]
    ours = time_call(lambda: [presence.detect(x, FRAME_RATE).status for x in arrays], 5, memory=True)
    yield Row("presence.detect", "60 arrays of 512 × 256", ours)
    for minutes in (1, 10, 100):
        scene = presence.simulate(duration_s=60 * minutes, frame_rate=10, baseband=True, seed=0)
        size, path = f"{minutes} min, 10 × 80 a second", folder / "long.npy"
        yield Row("presence.detect", size, time_call(lambda s=scene: presence.detect(s.samples, 10), 1, True))
    np.save(path, scene.samples)
    yield Row(
        "rfsense presence detect",
        size,
        time_command("presence", "detect", path, "--frame-rate", 10, repeats=1),
    )
    yield from sensor_rows()
    yield search_row(arrays[:26], files[:26])
    for file in files[26:]:
        file.unlink()
    size = "26 recordings"
    yield Row(
        "rfsense presence train",
        size,
        time_command("presence", "train", folder, "-o", folder / "m.skops", repeats=1),
    )
    yield Row("rfsense presence evaluate", size, time_command("presence", "evaluate", folder, repeats=1))


def sensor_rows():
    person = [presence.Person(snr_db=25, unevenness=0.2)]
    for sensor, frame_rate in {"pulsed": 20, "cw": 128, "fmcw": 20, "csi": 100}.items():
        samples = presence.simulate(
            person, duration_s=60, frame_rate=frame_rate, sensor=sensor, seed=0
        ).samples
        size = f"{sensor}, 1 min, {' × '.join(map(str, samples.shape))}"
        whole, live = (
            partial(call, samples, frame_rate, sensor=sensor) for call in (presence.detect, presence.follow)
        )
        yield Row("presence.detect", size, time_call(whole), "real time", Timing(60))
        yield Row("presence.follow", size, time_call(lambda live=live: list(live())), "real time", Timing(60))


def search_row(arrays, files):
    rng = np.random.default_rng(0)
    chosen = rng.permutation(26 * 512)[:10_650]
    table = np.vstack([presence.pulse_rows(x) for x in arrays])[chosen]
    labels = np.repeat(["_yes" in file.name for file in files], 512)[chosen]
    ours = time_call(lambda: presence.GeneticSelector(50, 40).fit(table, labels), 1, warm=False)
    subset = table[:, rng.random(256) < 0.8]
    one_fit = time_call(
        lambda: SVC(C=10, gamma=5 / typical_distance(subset)).fit(subset, labels), 1, warm=False
    )
    return Row("presence.GeneticSelector", "50 × 40", ours, "SVC as the fitness", one_fit.scaled(50 * 40))
