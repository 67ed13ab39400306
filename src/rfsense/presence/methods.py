"""The one registry of presence methods. It loads no NumPy, because the command's help is made from it."""

from dataclasses import dataclass
from typing import Literal

DEFAULT_METHOD, DEFAULT_PIPELINE, DEFAULT_PFA = "breathing", "envelope-svm", 1e-3
#: Live verdicts: the seconds that each rests on, and the seconds from one to the next.
DEFAULT_WINDOW_S, DEFAULT_STEP_S = 30.0, 3.0


@dataclass(frozen=True)
class Method:
    """A way to tell whether someone is there.

    Attributes:
        name: What `method` takes. A trained method's name lists the steps of its pipeline.
        kind: The default's statistical tests, the paper's detector, or a classifier that needs training.
    """

    name: str
    kind: Literal["tests", "ahpd", "trained"]


REGISTRY = (
    Method(DEFAULT_METHOD, "tests"),
    Method("ahpd", "ahpd"),
    Method("ahpd-corrected", "ahpd"),
    Method(DEFAULT_PIPELINE, "trained"),
    Method("svm", "trained"),
    Method("ga-svm", "trained"),
    Method("ica-svm", "trained"),
    Method("ga-ica-svm", "trained"),
)
#: What `detect` runs without training, the paper's among them, and what `train` fits.
METHODS = tuple(method.name for method in REGISTRY if method.kind != "trained")
AHPD_METHODS = tuple(method.name for method in REGISTRY if method.kind == "ahpd")
PIPELINES = tuple(method.name for method in REGISTRY if method.kind == "trained")

SPLITS = {
    "recording": "whole recordings are held out",
    "random": "frames are split at random, so each recording is on both sides and the figures flatter",
    "obstacle": "every recording of one obstacle is held out at a time",
}

#: The kinds of sensor, and the axes of what each records.
SENSORS = {
    "pulsed": "(frames, [sweeps,] range bins)",
    "cw": "one series, real or complex",
    "fmcw": "(frames, [[antennas,] chirps,] beat samples)",
    "csi": "(packets, [antennas,] subcarriers)",
}
