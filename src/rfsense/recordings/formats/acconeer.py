"""Recordings of Acconeer's A121 and A111 radars, as its Exploration Tool saves them in HDF5."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.recordings.recording import Recording
from rfsense.recordings.stores import Store, section, whole, without_axis
from rfsense.recordings.variables import from_variables

_FRAMES = re.compile(r"(session|sessions/session_\d+)/group_(\d+)/entry_(\d+)/result/frame")
_NOMINAL_STEP_M = 2.5e-3
#: An A111's sparse samples swing about the middle of their 16 bits.
_SPARSE_ZERO = 2**15


def is_session(variables: Mapping[str, Store]) -> bool:
    """Whether an HDF5 file's datasets are laid out as Acconeer's are."""
    return _is_a111(variables) or ("server_info" in variables and any(map(_FRAMES.fullmatch, variables)))


def from_session(variables: Mapping[str, Store], var: str | None) -> Recording:
    """Return ``(frames, [sweeps,] points)``, with metadata ``frame_rate``, ``frame_time_s`` and ``range_m``.

    Of several sessions, groups or sensors, the one with the most samples is read unless `var` names another.
    """
    if _is_a111(variables):
        return _from_a111(variables, var)
    entries = [name for name in variables if _FRAMES.fullmatch(name)]
    largest = max(entries, key=lambda name: math.prod(variables[name].shape))
    recording = from_variables(variables, var or largest, "hdf5")
    found = _FRAMES.fullmatch(recording.variable or "")
    if found is None:
        return recording
    if var is None and len(entries) > 1:
        other = next(name for name in entries if name != largest)
        recording.warnings.append(
            f"it holds {len(entries)} sets of frames, and {largest} is the largest; "
            f"for another alone, give `var={other!r}` or the like"
        )
    entry = found[0].removesuffix("/result/frame")
    session = _settings(variables, f"{found[1]}/session_config")
    sensor = list(session["groups"][int(found[2])].values())[int(found[3])]
    ticks = whole(variables[f"{entry}/result/tick"])
    times = (ticks - ticks[:1]) / _settings(variables, "server_info")["ticks_per_second"]
    recording.format = "acconeer"
    recording.metadata = {
        "frame_rate": _frame_rate(sensor["frame_rate"] or session["update_rate"], times, recording.warnings),
        "frame_time_s": times,
        "range_m": _ranges(sensor, _settings(variables, f"{entry}/metadata"), recording.shape[-1]),
        "sweep_rate": sensor["sweep_rate"],
    }
    if var is None and len(entries) > 1:
        recording.metadata["other_frames"] = np.array([name for name in entries if name != largest])
    return recording


def _is_a111(variables: Mapping[str, Store]) -> bool:
    return all(name in variables for name in ("data", "sensor_config_dump", "session_info"))


def _from_a111(variables: Mapping[str, Store], var: str | None) -> Recording:
    """The frames of the first sensor, from ``(frames, sensors, [sweeps,] points)``."""
    recording = from_variables(variables, var or "data", "hdf5")
    if recording.variable != "data":
        return recording
    config, session = _settings(variables, "sensor_config_dump"), _settings(variables, "session_info")
    stored = variables["data"]
    if stored.shape[1] > 1:
        recording.warnings.append(f"it holds {stored.shape[1]} sensors, and only the first was read")
    first = section(stored, 1, 0, 1)
    recording.format, recording.store, recording.is_iq = "acconeer", without_axis(first, 1), False
    if recording.coding and str(config.get("mode")).lower() == "sparse":
        recording.coding = replace(recording.coding, zero=_SPARSE_ZERO)
    # The host stamps frames as they reach it, in bunches, so only the mean rate is taken from its times.
    times = whole(variables["sample_times"]) if "sample_times" in variables else np.zeros(1)
    measured = (len(times) - 1) / np.ptp(times) if np.ptp(times) else None
    recording.metadata = {
        "frame_rate": measured or config.get("update_rate"),
        "range_m": session["range_start_m"] + np.linspace(0, session["range_length_m"], stored.shape[-1]),
    }
    return recording


def _settings(variables: Mapping[str, Store], name: str) -> Any:
    return json.loads(whole(variables[name]).item())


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
    """The configured rate where the time stamps bear it out, else theirs: a sensor may fall behind.

    Ticks can be as coarse as a millisecond, so the period is the mean interval, gaps aside.
    """
    intervals = np.diff(times)
    usual = float(np.median(intervals)) if intervals.size else 0.0
    if usual <= 0:
        return configured
    is_gap = intervals > 1.5 * usual + 1e-3
    if is_gap.any():
        warnings.append(f"frames are missing or late at {is_gap.sum()} place(s)")
    period = float(intervals[~is_gap].mean())
    return float(configured) if configured and abs(configured * period - 1) < 0.005 else 1 / period
