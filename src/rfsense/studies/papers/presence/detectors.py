"""The untrained detectors: AHPD and the default on real recordings, and the default in empty scenes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rfsense.learning.metrics import Confusion, confusion
from rfsense.presence.detection.pipeline import detect
from rfsense.presence.methods import DEFAULT_METHOD, METHODS
from rfsense.presence.paper.dataset import Labelled
from rfsense.presence.result import CLASSES
from rfsense.recordings.opening import as_recording
from rfsense.report.learning import draw_confusion
from rfsense.report.page import new_figure
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.estimates import rate_columns, ratio_columns
from rfsense.studies.findings import Claim, Experiment, Row
from rfsense.studies.papers.presence.empty_scenes import MOVING, SCENES, WHITE, Draw

#: The paper's, for files that state none.
_FRAME_RATE = 1 / 0.014
_PFA, _SMALL_PFA = 0.05, 1e-3
#: Empty scenes: for each kind, their lengths in seconds and how many of each.
_LENGTHS = {7: 4000, 30: 2000, 120: 400, 600: 200}
_EMPTY_SCENES = {scene: _LENGTHS if scene in (WHITE, MOVING) else {30: 2000} for scene in SCENES}


def part_of(item: Labelled) -> str:
    """The part of the public set that a recording belongs to, or ``all`` in other folders."""
    return next((name for name in reversed(item.path.parts) if name in ("static", "dynamic")), "all")


def on_recordings(runner: Runner, items: Sequence[Labelled], warnings: Sequence[str]) -> Experiment:
    """Algorithm 1 as printed and corrected, beside the default."""
    statuses = runner.map("detectors on recordings", _statuses, [item.path for item in items])
    truth, parts = np.array([item.present for item in items]), np.array([part_of(item) for item in items])
    figure = new_figure(height=3.4)
    scores: list[Row] = []
    right = {}
    for axes, method in zip(figure.subplots(1, len(METHODS)), METHODS, strict=True):
        said = np.array([status[method] for status in statuses])
        called = np.where(said == "cannot-tell", ~truth, said == "detected")
        draw_confusion(axes, Confusion(CLASSES, confusion(truth, called, (False, True)).counts))
        axes.set_title(method)
        right[method] = f"{(called == truth).sum()} of {len(truth)}"
        for part in np.unique(parts).tolist():
            hits = (called == truth)[parts == part]
            scores.append(
                {
                    "method": method,
                    "part": part,
                    "recordings": len(hits),
                    **rate_columns("accuracy", hits.sum(), len(hits)),
                }
            )
    listed = [
        {"recording": item.path.name, "part": part_of(item), "present": item.present, **status}
        for item, status in zip(items, statuses, strict=True)
    ]
    claim = Claim(
        "Recordings that the detector gets right",
        "not reported",
        f"{right['ahpd']} as printed, {right['ahpd-corrected']} corrected",
        right[DEFAULT_METHOD],
    )
    text = (
        "Algorithm 1 takes bin i of a 1,024-point transform to lie at (i - 1) / (512 dt), about twice its "
        'frequency. The corrected form uses i / (1,024 dt). "Cannot tell" counts as wrong.'
    )
    tables = {"detector-accuracy": scores, "detector-answers": listed}
    return Experiment("Algorithm 1: AHPD", text, tables, {"detector-confusion": figure}, [claim], warnings)


def in_empty_scenes(runner: Runner) -> Experiment:
    """The default's achieved false-alarm rate over the requested one."""
    rows = []
    for scene, lengths in _EMPTY_SCENES.items():
        for duration_s, count in lengths.items():
            trials = count // 100 if runner.quick else count
            work = partial(_empty_scenes, scene, duration_s)
            outcomes = runner.trials(f"{scene}, {duration_s} s", work, trials, chunk=count // 20)
            said = outcomes["status"]
            achieved = rate_columns("achieved", np.sum(said == "detected"), trials)
            undecided = float(np.mean(said == "cannot-tell"))
            rows.append(
                {
                    "scene": scene,
                    "duration_s": duration_s,
                    "trials": trials,
                    **achieved,
                    **ratio_columns(achieved, _PFA),
                    "cannot_tell": undecided,
                    "under_0.001": int(np.sum(outcomes["p_value"] <= _SMALL_PFA)),
                    "as_motion": int(np.sum(outcomes["is_motion"])),
                }
            )
    text = (
        f"The paper sets no false-alarm rate. Here the default judges simulated empty scenes at {_PFA}. "
        "Drift is up to 1 mm, gain wander up to 5% and shake up to 5 mm, drawn anew for each scene. "
        "Hum is from -25 to 15 dB. Smooth drift reaches 0.03 to 0.6 Hz. "
        "The last two columns count the scenes with a p-value under 0.001, "
        "and those in which someone seemed to move."
    )
    return Experiment("False alarms of the default", text, {"empty-scenes": rows})


def _statuses(rng: np.random.Generator, path: Path) -> dict[str, Any]:
    recording = as_recording(path)
    frame_rate = recording.metadata.get("frame_rate", _FRAME_RATE)
    return {method: detect(recording, frame_rate, method=method).status for method in METHODS}


def _empty_scenes(scene: str, duration_s: int, rng: np.random.Generator, count: int) -> dict[str, Any]:
    frame_rate, (sensor, frames_of) = 20 if duration_s <= 30 else 8, SCENES[scene]
    draws = (Draw(rng, duration_s, frame_rate, bool(number % 2)) for number in range(count))
    results = [detect(frames_of(draw), frame_rate, pfa=_PFA, sensor=sensor) for draw in draws]
    return {
        "status": np.array([str(result.status) for result in results]),
        "p_value": np.array(
            [min((found.p_value or 0 for found in r.detections), default=1) for r in results], float
        ),
        "is_motion": np.array([any(found.evidence == "motion" for found in r.detections) for r in results]),
    }
