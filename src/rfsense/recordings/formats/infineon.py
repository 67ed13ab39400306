"""A recording folder of Infineon's FMCW radars: ``radar.npy`` of raw counts, beside ``config.json``."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from rfsense.core.errors import InputError
from rfsense.recordings.faults import parsing
from rfsense.recordings.recording import Capture, Recording

FORMAT = "infineon"
SAMPLES, CONFIGURATION = "radar.npy", "config.json"
#: The BGT60TR13C's receivers form an L with the third at its corner: wavelengths across and up. The signs
#: are those of the phase monopulse in Infineon's gesture library.
_L_SHAPE = {1: (0.5, 0.0), 2: (0.0, 0.5), 3: (0.0, 0.0)}


def samples_in(path: Path) -> Path | None:
    """The samples that `path` stands for: a recording's folder, its sensor's folder, or the file itself."""
    places = [path / SAMPLES, *sorted(path.glob(f"Radar*/{SAMPLES}"))] if path.is_dir() else [path]
    found = [each for each in places if each.name == SAMPLES and each.is_file() and _is_configured(each)]
    if len(found) > 1:
        raise InputError(
            f"it holds the recordings of {len(found)} sensors; give one, such as {found[0].parent}"
        )
    return found[0] if found else None


def _is_configured(samples: Path) -> bool:
    beside = samples.with_name(CONFIGURATION)
    return beside.is_file() and is_configuration(beside.read_text("utf-8-sig", "replace"))


def is_configuration(text: str) -> bool:
    """Whether `text` is Infineon's."""
    return '"device_config"' in text


def described(recording: Recording, text: str) -> Recording:
    """The ``(frames, antennas, chirps, samples)`` recording, with the parameters of the configuration `text`."""
    with parsing("Infineon configuration"):
        device = json.loads(text)["device_config"]
        if "fmcw_single_shape" not in device:
            raise InputError("only Infineon configurations of one chirp shape (fmcw_single_shape) are read")
        chirp = device["fmcw_single_shape"]
        receivers, rate = chirp["rx_antennas"], chirp["sample_rate_Hz"]
        samples = chirp["num_samples_per_chirp"]
        transmitters = len(chirp["tx_antennas"]) if chirp.get("mimo_mode") == "tdm" else 1
        shape = (transmitters * len(receivers), chirp["num_chirps_per_frame"], samples)
        low, high = chirp["start_frequency_Hz"], chirp["end_frequency_Hz"]  # of the sampled part of the ramp
        parameters = {
            "radar_configuration": "Infineon",
            "axes": "frame,antenna,chirp,sample",
            "chirp_slope": abs(high - low) * rate / samples,
            "prf": 1 / chirp["chirp_repetition_time_s"],
            "frame_rate": 1 / chirp["frame_repetition_time_s"],
            "transmitters": transmitters,
        }
        if transmitters == 1 and set(receivers) <= set(_L_SHAPE):
            parameters["positions"] = np.array([_L_SHAPE[receiver] for receiver in receivers])
    if recording.shape[1:] != shape:
        raise InputError(
            f"the samples have shape {recording.shape}, but the configuration describes frames of {shape} "
            "antennas, chirps and samples; give the config.json that they were recorded with"
        )
    return replace(
        recording,
        format=FORMAT,
        sample_rate=float(rate),
        captures=(Capture(0, (low + high) / 2),),
        metadata=recording.metadata | parameters,
    )
