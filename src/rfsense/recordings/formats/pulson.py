"""The scans of a Time Domain PulsON radar, as its MATLAB script saves them: a struct array with a scan each."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from rfsense.core.errors import InputError
from rfsense.recordings.recording import Recording
from rfsense.recordings.stores import Store, whole

_FIRST_SCAN = re.compile(r"(.+)\(1\)\.scn")
#: A sample is 32 ticks of 1.907 ps, there and back.
_BIN_LENGTH_M = 299_792_458 * 32 / (512 * 1.024e9) / 2


def scans_in(variables: Mapping[str, Store]) -> str | None:
    """The name of the struct array of scans, if there is one."""
    names = (found[1] for name in variables if (found := _FIRST_SCAN.fullmatch(name)))
    return next((name for name in names if f"{name}(1).Nfilt" in variables), None)


def from_scans(variables: Mapping[str, Store], name: str) -> Recording:
    """Return ``(scans, samples)`` of the least filtered kind of scan. Ranges count from the scan's start."""

    def number(scan: int, field: str) -> float:
        return float(whole(variables[f"{name}({scan}).{field}"]).item())

    count = sum(key.startswith(f"{name}(") and key.endswith(").scn") for key in variables)
    filters = {scan: number(scan, "Nfilt") for scan in range(1, count + 1)}
    rawest = min(filters.values())
    scans = {
        scan: whole(variables[f"{name}({scan}).scn"]) for scan, kind in filters.items() if kind == rawest
    }
    if len({values.shape for values in scans.values()}) > 1:
        raise InputError("its scans differ in length; save those of one setting by themselves")
    recording = Recording(format="mat", store=np.array(list(scans.values()), float), variable=name)
    recording.metadata["bin_length"] = _BIN_LENGTH_M
    if f"{name}(1).Tstmp" in variables:
        times = np.array([number(scan, "Tstmp") for scan in scans]) / 1000
        recording.metadata["frame_time_s"] = times - times[0]
    return recording
