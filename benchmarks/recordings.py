"""Reading, describing and annotating recordings.

Tables are 512 x 256 numbers with ten decimals, as a UWB radar saves them. The rows marked "new process" time
a whole Python process on both sides, so they include every import. Other rows time a call that returns
floating-point samples, with the file in the page cache. The SigMF library's annotations are timed on 500 and
scaled in proportion, which flatters it: its time grows with the square of their number.
"""

import sys

import numpy as np
import scipy.io
import sigmf
import soundfile

import rfsense
from benchmarks.harness import Row, time_call, time_command, time_program
from rfsense.recordings import Annotation, annotate, write_recording

BLOCK = 1 << 18
PEER_ANNOTATIONS = 500


def noise(count):
    return (0.1 * np.random.default_rng(0).standard_normal(2 * count, np.float32)).view(np.complex64)


def stream(path):
    for _ in rfsense.open(path).blocks(BLOCK):
        pass


def table_rows(folder):
    path = folder / "frames.csv"
    for frames in (5120, 512):
        np.savetxt(path, 0.2 * noise(frames * 128).view(np.float32).reshape(frames, 256), "%.10f", ",")
        ours = time_call(lambda: rfsense.open(path).read(), memory=True)
        peer = time_call(lambda: np.loadtxt(path, delimiter=","), memory=True)
        yield Row("open and read CSV", f"{frames} x 256", ours, "numpy.loadtxt", peer)
    for files in (1, 60):
        ours, peer = (
            time_program(sys.executable, "-c", f"import {module}\nfor _ in range({files}): {call}")
            for module, call in [
                ("rfsense", f"rfsense.open({str(path)!r}).read()"),
                ("numpy", f"numpy.loadtxt({str(path)!r}, delimiter=',')"),
            ]
        )
        yield Row("open and read CSV, new process", f"{files} x 512 x 256", ours, "numpy.loadtxt", peer)


def sample_rows(folder, count):
    samples = noise(count)
    size = f"{count / 1e6:g} M samples"
    for name in ("x.cu8", "x.mat"):
        write_recording(folder / name, samples)
    codes = (samples.view(np.float32) * 32767).astype("<i2")
    soundfile.write(folder / "x.wav", codes.reshape(-1, 2), 2_000_000)
    codes.tofile(folder / "x.cs16")
    annotate(rfsense.open(folder / "x.cs16", sample_rate=2e6), [], folder / "x")
    peers = {
        "x.cu8": ("numpy.fromfile", lambda path: (np.fromfile(path, np.uint8) - np.float32(127.5)) / 127.5),
        "x.sigmf-meta": ("sigmf", lambda path: sigmf.fromfile(path, skip_checksum=True).read_samples()),
        "x.wav": ("soundfile", lambda path: soundfile.read(path, dtype="float32")),
        "x.mat": ("scipy.io.loadmat", scipy.io.loadmat),
    }
    for name, (peer_name, read) in peers.items():
        path = folder / name
        ours = time_call(lambda path=path: stream(path), memory=True)
        peer = time_call(lambda path=path, read=read: read(path), memory=True)
        yield Row(f"open and stream {path.suffix}", size, ours, peer_name, peer)
    for name in ("x.cu8", "x.mat"):
        yield Row(f"rfsense info {name}", size, time_command("info", folder / name))


def annotate_with_sigmf(folder):
    recording = sigmf.fromfile(folder / "short.sigmf-meta")
    for start in range(PEER_ANNOTATIONS):
        recording.add_annotation(start, 9, {"core:freq_lower_edge": -1e3, "core:freq_upper_edge": 1e3})
    recording.dumps()


def annotation_rows(folder):
    write_recording(folder / "short", noise(1_000_009), sample_rate=2e6)
    recording = rfsense.open(folder / "short")
    peer = time_call(lambda: annotate_with_sigmf(folder))
    for count in (100_000, 1_000_000):
        marks = [Annotation(start, 9, -1e3, 1e3) for start in range(count)]
        ours = time_call(
            lambda marks=marks: annotate(recording, marks, folder / "out"), repeats=1, warm=False
        )
        yield Row("annotate", f"{count:,} annotations", ours, "sigmf", peer.scaled(count / PEER_ANNOTATIONS))


def rows(folder):
    yield from table_rows(folder)
    for count in (2_000_000, 20_000_000):
        yield from sample_rows(folder, count)
    yield from annotation_rows(folder)
