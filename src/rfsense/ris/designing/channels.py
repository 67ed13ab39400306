"""Designing a setting: from known channels, from phase-1 recordings, or from received power alone."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.recordings.opening import RecordingLike
from rfsense.ris.designing.estimation import estimate_jointly
from rfsense.ris.designing.optimisation import optimal_setting
from rfsense.ris.designing.result import Design, describe_setting
from rfsense.ris.inputs import read_channel, read_patterns, read_snapshots, read_vector, stream_scatters
from rfsense.ris.paper.estimation import estimate_groups, group_channels
from rfsense.ris.settings import energy, unit
from rfsense.ris.surfaces import Surface, as_surface, equal_share
from rfsense.ris.whitening import Noise, NoiseLike, as_noise


def design(
    channel: RecordingLike,
    incident: RecordingLike | None = None,
    *,
    surface: str | Surface = "diagonal",
    bits: int | None = None,
    direct: RecordingLike | None = None,
    noise: NoiseLike | None = None,
    phase1: RecordingLike | None = None,
    patterns: RecordingLike | None = None,
    codebook: RecordingLike | None = None,
) -> Design:
    """The setting Φ that maximises the received power ‖d + G·Φ·h‖², or with `noise` the SNR (eq. 15).

    Args:
        channel: G, ``(antennas, elements)``.
        incident: h, ``(elements,)``, the transmitter's channel to each element. Give this or `phase1`.
        surface: `full`, `diagonal` (the default), or a `Surface`.
        bits: Quantises a diagonal surface to 2^bits phases; by default its phases are continuous.
        direct: d, ``(antennas,)``, the path that does not touch the surface; none by default.
        noise: A recording with the transmitter silent, ``([captures,] antennas, snapshots)``; the noise
            covariance, ``(antennas, antennas)``; or the power of white noise at each antenna. By default the
            power is maximised instead of the SNR.
        phase1: Recordings that stand in for h, ``(settings, antennas, snapshots)``. They need `noise`. None by
            default.
        patterns: The diagonal settings of those recordings, ``(settings, elements)``. By default they were
            taken with one group on at a time and Φ = I.
        codebook: ``(entries, elements)`` settings to choose among; by default any setting may be chosen.

    Returns:
        The setting, its gain, and the direction from which the antennas then hear the transmitter.

    References:
        "GLRT for Reconfigurable Intelligent Surface aided Spectrum Sensing".

    >>> from rfsense import ris
    >>> G, h = np.ones((1, 4)), np.array([1, 1j, -1, -1j])
    >>> [round(ris.design(G, h, bits=bits).gain_db, 2) for bits in (2, 1)]
    [12.04, 9.03]
    """
    chosen, matrix = as_surface(surface, bits), read_channel(channel)
    chosen.shape(matrix.shape[1])
    if (incident is None) == (phase1 is None):
        raise InputError("give either `incident`, the transmitter's channel h, or `phase1` recordings")
    if phase1 is not None and noise is None:
        raise InputError(
            "`phase1` needs the noise; give `noise`, a recording or a covariance, or the power of white noise"
        )
    if phase1 is None and patterns is not None:
        raise InputError(
            "`patterns` are the settings of `phase1` recordings or of `powers`; give one of those"
        )
    known = as_noise(1.0 if noise is None else noise, len(matrix))
    white = known.whitener @ matrix
    path = None if direct is None else known.whitener @ read_vector(direct, "`direct`", matrix, 0)
    warnings: list[str] = []
    if incident is not None:
        method, field = "known-channel", read_vector(incident, "`incident`", matrix, 1)
    elif direct is not None:
        raise InputError("recordings do not fix the phase of h against `direct`; leave `direct` out")
    else:
        method, field, path, warnings = _from_recordings(
            white, known, cast("RecordingLike", phase1), patterns, chosen
        )
    if not field.any():
        raise InputError("the transmitter's channel is all zeros, or phase 1 did not hear it; measure again")
    if codebook is None:
        setting = optimal_setting(white, field, chosen, path)
        found = describe_setting(method, chosen, setting, white, field, path)
    else:
        found = _best_entry(chosen, read_patterns(codebook, "`codebook`", chosen), white, field, path)
    direction = unit(np.linalg.solve(known.whitener, np.array(found.direction)))
    return replace(found, direction=tuple(direction.tolist()), warnings=(*known.warnings, *warnings))


def _from_recordings(
    white: Array, noise: Noise, phase1: RecordingLike, patterns: RecordingLike | None, surface: Surface
) -> tuple[str, Array, Array | None, list[str]]:
    """The method's name, its estimates of h and d, and warnings."""
    recording = read_snapshots(phase1, "`phase1`")
    antennas, elements = white.shape
    if recording.ndim not in (2, 3) or recording.shape[-2] != antennas:
        raise InputError(
            f"`phase1` has shape {recording.shape}; give (settings, {antennas} antennas, "
            "snapshots) to match G"
        )
    count = recording.shape[-1]
    covariances = np.concatenate(list(stream_scatters(recording, noise.scatter, count)))[:, 0] / count
    warnings = list(recording.warnings)
    if not _is_heard(covariances, count, noise):
        warnings.append("phase 1 hardly rises above the noise, so the setting and its gain are doubtful")
    if patterns is not None:
        tried = read_patterns(patterns, "`patterns`", surface)
        if tried.shape != (len(covariances), elements):
            raise InputError(
                f"`patterns` has shape {tried.shape}; give ({len(covariances)}, {elements}), "
                "a row for each recording"
            )
        return "joint", *estimate_jointly(white, tried, covariances, count), warnings
    size = equal_share(elements, len(covariances), "the number of `phase1` groups:")
    estimate = estimate_groups(group_channels(white, size), covariances)
    if (rank := int(estimate.rank.min())) < size:
        warnings.append(f"G shows only {rank} of a group's {size} dimensions; the rest of h is taken as zero")
    if len(covariances) > 1:
        warnings.append(
            "groups that are on in turn lose their phases, so the gain holds for the estimate only; "
            "record with the whole surface on and give `patterns`"
        )
    return "group-wise", estimate.stacked(elements), None, warnings


def _is_heard(covariances: Array, snapshots: int, noise: Noise) -> bool:
    """Whether the largest eigenvalue of whitened covariances' mean is clearly beyond that of noise alone."""
    settings, antennas, _ = covariances.shape
    variance = noise.widening / (snapshots * settings) + 1 / (noise.snapshots or math.inf)
    spread = math.sqrt(antennas * variance)
    return bool(np.linalg.eigvalsh(covariances.mean(axis=0))[-1] >= (1 + spread) ** 2 + spread)


def _best_entry(
    surface: Surface, entries: Array, channel: Array, incident: Array, direct: Array | None
) -> Design:
    if entries.shape[1] != len(incident):
        raise InputError(
            f"`codebook` has {entries.shape[1]} values an entry; "
            f"give one for each of the {len(incident)} elements"
        )
    gains = energy((entries * incident) @ channel.T + (0 if direct is None else direct))
    entry = int(gains.argmax())
    found = describe_setting("codebook", surface, surface.nearest(entries[entry]), channel, incident, direct)
    improvement = float(to_db(gains[entry] / gains.mean()))
    return replace(found, entry=entry, improvement_db=improvement, entry_gains_db=to_db(gains))
