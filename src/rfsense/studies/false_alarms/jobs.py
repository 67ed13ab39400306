"""Each job's detectors run on one recording, just as their commands run them."""

import math
from dataclasses import dataclass

import numpy as np

from rfsense import presence
from rfsense.core.types import Array
from rfsense.radar import detection as radar
from rfsense.radar.methods import METHODS as RADAR_METHODS
from rfsense.recordings.recording import Recording
from rfsense.spectrum.scanning.scanner import scan
from rfsense.spectrum.sensing.methods import METHODS as SENSE_METHODS
from rfsense.spectrum.sensing.pipeline import sense

_ONE_ANTENNA = ("sense whitened-energy", "sense energy")
# The first two need to be told a waveform; against a noise recording the third is the same test as roy.
_LEFT_OUT = ("matched-filter", "cyclic-prefix", "max-eigenvalue")
_RADAR = tuple(f"radar {name}" for name in RADAR_METHODS)
_SENSE = tuple(f"sense {name}" for name in SENSE_METHODS if name not in _LEFT_OUT)
DETECTORS = (*_RADAR, *_SENSE, "scan", "presence")
#: This detector takes about so many times as long as the others, and gets that much less of the recording.
_SLOW = {"radar constrained-glrt": 64}
#: Sensing takes the longest of these blocks that gives so many tests.
_BLOCKS, _WANTED_BLOCKS = (256, 128, 64, 32), 2000


@dataclass(frozen=True)
class Reading:
    """How the recordings are to be read and cut into tests. Each is the option of the same name."""

    axes: str | None = None
    cpi: int | None = None
    block: int | None = None
    sample_rate: float | None = None
    frame_rate: float | None = None
    format: str | None = None
    var: str | None = None


@dataclass(frozen=True)
class Alarms:
    """For each rate asked, where the false alarms lie, from 0 at the start of the tests to 1 at their end."""

    tests: int
    places: list[Array]
    setup: str = ""


def suited_detectors(recording: Recording, reading: Reading) -> list[str]:
    """The detectors that a recording's shape, and what is known about it, call for."""
    if reading.frame_rate or "frame_rate" in recording.metadata:
        return ["presence"]
    if reading.axes:
        return list(_RADAR)
    if recording.ndim == 1:
        found = [*_RADAR, *_ONE_ANTENNA]
    elif recording.shape[-2] == 1:
        found = list(_ONE_ANTENNA)
    else:
        found = [name for name in _SENSE if name != "sense whitened-energy"]
    return [*found, "scan"] if recording.sample_rate and recording.ndim < 3 else found


def find_alarms(
    detector: str, recording: Recording, reading: Reading, rates: tuple[float, ...], most: int
) -> Alarms:
    """Run one detector. Those that make many tests of each sample get about `most` samples at most."""
    job, _, method = detector.partition(" ")
    if job == "presence":
        found = [presence.detect(recording, reading.frame_rate, pfa=pfa).present for pfa in rates]
        if None in found:
            return Alarms(0, [])
        return Alarms(1, [np.zeros(1 if present else 0) for present in found])
    if job == "scan":
        scans = [scan(recording, pfa=pfa, jobs=1) for pfa in rates]
        starts = [np.array([event.start_s for event in one.detections]) for one in scans]
        return Alarms(scans[0].tests, [times / (recording.duration_s or 1) for times in starts])
    if job == "radar":
        return _radar(_start(recording, most // _SLOW.get(detector, 1)), method, reading, rates)
    return _sense(_start(recording, 8 * most), method, reading, rates)


def _start(recording: Recording, most: int) -> Array:
    """The recording, cut short along its longest axis if it holds over `most` samples."""
    longest = int(np.argmax(recording.shape))
    length = max(most * recording.shape[longest] // math.prod(recording.shape), 128)
    return recording[(*[slice(None)] * longest, slice(length))]


def _radar(samples: Array, method: str, reading: Reading, rates: tuple[float, ...]) -> Alarms:
    result = radar.detect(
        samples, reading.axes or "pulse", cpi=reading.cpi, pfa=max(rates), method=method, jobs=1
    )
    found = result.detections.columns()
    axis, length = ("block", result.blocks) if result.blocks >= result.ranges else ("range", result.ranges)
    places = found[axis] / length
    return Alarms(result.tests, [places[found["p_value"] <= pfa] for pfa in rates], f"cpi {result.setup.cpi}")


def _sense(samples: Array, method: str, reading: Reading, rates: tuple[float, ...]) -> Alarms:
    """The first half of the recording is the noise reference of the second."""
    noise, tested = np.array_split(samples, 2, axis=0 if samples.ndim == 3 and len(samples) > 1 else -1)
    captures, length = math.prod(tested.shape[:-2]), tested.shape[-1]
    plentiful = (block for block in _BLOCKS if captures * (length // block) >= _WANTED_BLOCKS)
    block = reading.block or next(plentiful, _BLOCKS[-1])
    result = sense(tested, block, noise=noise, method=method, pfa=max(rates), jobs=1)
    values = result.statistics[~np.isnan(result.statistics)]
    places = [np.flatnonzero(result.law.detects(values, pfa)) / max(values.size, 1) for pfa in rates]
    return Alarms(values.size, places, f"block {block}")
