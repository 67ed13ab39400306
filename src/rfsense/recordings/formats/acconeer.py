"""Sessions of Acconeer's A121 radar, as its Exploration Tool saves them in HDF5."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.recordings.recording import Recording
from rfsense.recordings.stores import Store, whole
from rfsense.recordings.variables import from_variables

_FRAMES = re.compile(r"(session|sessions/session_\d+)/group_(\d+)/entry_(\d+)/result/frame")
_NOMINAL_STEP_M = 2.5e-3
_GAP_IN_PERIODS = 1.5


def is_session(variables: Mapping[str, Store]) -> bool:
    """Whether an HDF5 file's datasets are laid out as an A121 session."""
    return "server_info" in variables and any(_FRAMES.fullmatch(name) for name in variables)


def from_session(variables: Mapping[str, Store], var: str | None) -> Recording:
    """Return ``(frames, sweeps, points)``, with metadata ``frame_rate``, ``frame_time_s``, ``range_m``."""
    recording = from_variables(variables, var, "hdf5")
    found = _FRAMES.fullmatch(recording.variable or "")
    if found is None:
        return recording

    def settings(name: str) -> Any:
        return json.loads(whole(variables[name]).item())

    entry = found[0].removesuffix("/result/frame")
    session = settings(f"{found[1]}/session_config")
    sensor = list(session["groups"][int(found[2])].values())[int(found[3])]
    ticks = whole(variables[f"{entry}/result/tick"])
    times = (ticks - ticks[:1]) / settings("server_info")["ticks_per_second"]
    recording.format = "acconeer"
    recording.metadata = {
        "frame_rate": _frame_rate(sensor["frame_rate"] or session["update_rate"], times, recording.warnings),
        "frame_time_s": times,
        "range_m": _ranges(sensor, settings(f"{entry}/metadata"), recording.shape[-1]),
        "sweep_rate": sensor["sweep_rate"],
    }
    return recording


def _ranges(sensor: Any, metadata: Any, points: int) -> NDArray[Any]:
    """The distance of each point. Subsweeps follow one another, each with its own start and step."""
    if sum(part["num_points"] for part in sensor["subsweeps"]) != points:
        raise ValueError(f"the session's settings do not describe {points} range points")
    steps = [
        part["start_point"] + part["step_length"] * np.arange(part["num_points"])
        for part in sensor["subsweeps"]
    ]
    return np.asarray(np.concatenate(steps) * (metadata.get("base_step_length_m") or _NOMINAL_STEP_M), float)


def _frame_rate(configured: float | None, times: NDArray[Any], warnings: list[str]) -> float | None:
    """The configured rate where the time stamps bear it out, else theirs: a sensor may fall behind."""
    intervals = np.diff(times)
    period = float(np.median(intervals)) if intervals.size else 0.0
    if period <= 0:
        return configured
    if gaps := np.count_nonzero(intervals > _GAP_IN_PERIODS * period):
        warnings.append(f"frames are missing or late at {gaps} place(s)")
    return float(configured) if configured and abs(configured * period - 1) < 0.01 else 1 / period
