"""Phase 2 from recordings: is a transmitter there?"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from rfsense.core.checks import resolve_pfa
from rfsense.core.errors import InputError
from rfsense.core.types import Array, Progress
from rfsense.recordings.opening import RecordingLike, as_recording
from rfsense.recordings.recording import Recording
from rfsense.ris.inputs import antennas_of, read_channel, read_snapshots, read_values, stream_scatters
from rfsense.ris.paper.estimation import group_channels
from rfsense.ris.sensing.decision import decide
from rfsense.ris.sensing.observation import Observation
from rfsense.ris.sensing.result import SenseResult
from rfsense.ris.settings import unit
from rfsense.ris.surfaces import equal_share
from rfsense.ris.whitening import Noise, NoiseLike, as_noise

DEFAULT_PFA = 1e-3
#: Reads whose tests are judged in one batch, since each batch has a fixed cost.
_READS_AT_ONCE = 8


def sense(
    recording: RecordingLike,
    *,
    noise: NoiseLike | None = None,
    channel: RecordingLike | None = None,
    direction: RecordingLike | None = None,
    groups: int | None = None,
    block: int | None = None,
    method: str | None = None,
    pfa: float | None = None,
    false_alarms_per_hour: float | None = None,
    sample_rate: float | None = None,
    progress: Progress | None = None,
) -> SenseResult:
    """Test phase-2 snapshots for a transmitter. H0: noise alone. H1: noise plus one Gaussian source.

    The default's statistic is the whitened energy along the surface's direction over the power in the others
    (a Beta prime law), together with the largest eigenvalue over the trace, so the receiver's gain has no
    say.

    For a file NAME.EXT, NAME.noise.npy and NAME.channel.npy beside it stand for `noise` and `channel`.

    Args:
        recording: ``([captures,] antennas, snapshots)``, or with `groups` ``([captures,] groups, antennas,
            snapshots)``. These must not be the snapshots that the setting or `direction` was estimated from.
        noise: A recording with the transmitter silent, ``([captures,] antennas, snapshots)``; the noise covariance,
            ``(antennas, antennas)``; or the power of white noise at each antenna. By default it is the file beside
            the recording.
        channel: G, ``(antennas, elements)``, which tells where the surface's signal arrives from. By default it is
            the file beside the recording, if there is one.
        direction: Or that response itself, ``(antennas,)`` or ``(groups, antennas)``. Without either the test
            is blind.
        groups: The length of the recording's axis of groups, which a test sums; by default it has none.
        block: The snapshots of one group in one test; by default a capture is one test.
        method: `scaled-glrt`, the default, or the paper's `glrt`, `blind-glrt` and `energy` (the default for
            one antenna).
        pfa: The false-alarm probability of one test; 1e-3 by default.
        false_alarms_per_hour: The same as a rate in time, in place of `pfa`. It needs the sample rate. None by
            default.
        sample_rate: Snapshots a second; by default what the file or its name says.
        progress: Called with the tests done and their total. None by default.

    Returns:
        The tests that passed their threshold, and the verdict on them all.

    References:
        "GLRT for Reconfigurable Intelligent Surface aided Spectrum Sensing".

    >>> from rfsense import ris
    >>> scene = ris.simulate(snr_db=-20, seed=1)
    >>> ris.sense(scene.samples, noise=scene.noise, channel=scene.channel).detected
    True
    """
    recording = read_snapshots(as_recording(recording, sample_rate), "the recording")
    antennas, length = antennas_of(recording), recording.shape[-1]
    if noise is None:
        noise = _beside(recording, "noise")
    if noise is None:
        raise InputError(
            "the noise is unknown; give `noise`: a recording with the transmitter silent, a covariance "
            "matrix, or the power of white noise"
        )
    known = as_noise(noise, antennas, block or length)
    if direction is not None:
        direction = np.atleast_2d(read_values(direction, "`direction`"))
        groups = groups or (len(direction) if direction.shape[1] == antennas else 1)
    groups = _check_layout(recording, groups)
    if channel is None and direction is None:
        channel = _beside(recording, "channel")
    combiners = _combiners(known, channel, direction, groups)
    block = length if block is None else block
    if not 1 <= block <= length:
        raise InputError(f"`block` is {block}; give 1 to {length:,}, the snapshots in a capture")
    per_second = recording.sample_rate / (block * groups) if recording.sample_rate else None
    pfa = resolve_pfa(pfa, false_alarms_per_hour, per_second, DEFAULT_PFA)
    observations = _observations(recording, known, combiners, groups, block, progress)
    found = decide(observations, method, pfa, blocks=length // block)
    return replace(found, source=recording.source, warnings=(*recording.warnings, *found.warnings))


def _observations(
    recording: Recording,
    noise: Noise,
    combiners: Array | None,
    groups: int,
    block: int,
    progress: Progress | None,
) -> Iterator[Observation]:
    """The recording's tests, a batch at a time."""
    tests = math.prod(recording.shape[:-2]) // groups * (recording.shape[-1] // block)
    stream, done = stream_scatters(recording, noise.scatter, block, groups), 0
    while parts := list(islice(stream, _READS_AT_ONCE)):
        scatters = np.concatenate(parts)
        yield Observation(scatters, block, noise, combiners)
        done += len(scatters)
        if progress:
            progress(done, tests)


def companion(path: Path, role: str) -> Path:
    """The file that stands for `noise` or `channel` beside the recording at `path`."""
    return path.with_suffix(f".{role}.npy")


def _beside(recording: Recording, role: str) -> Path | None:
    candidates = (companion(Path(file), role) for file in recording.paths)
    return next(filter(Path.is_file, candidates), None)


def _check_layout(recording: Recording, groups: int | None) -> int:
    groups = 1 if groups is None else groups
    grouped = groups != 1 or recording.ndim > 3
    if recording.ndim > 4 or (grouped and recording.shape[-3:-2] != (groups,)):
        raise InputError(
            f"the recording has shape {recording.shape}; give ([captures,] antennas, snapshots), "
            "or `groups`, G, with ([captures,] G, antennas, snapshots)"
        )
    return groups


def _combiners(
    noise: Noise, channel: RecordingLike | None, direction: Array | None, groups: int
) -> Array | None:
    antennas = len(noise.whitener)
    if direction is not None:
        if channel is not None:
            raise InputError(
                "`channel` and `direction` both say where the signal arrives from; give only one"
            )
        if direction.shape not in ((groups, antennas), (1, antennas), (antennas, 1)) or not direction.any():
            raise InputError(
                f"`direction` has shape {direction.shape}; give a non-zero response of the {antennas} "
                "antennas, or one such row for each group"
            )
        responses = np.broadcast_to(direction.reshape(-1, antennas), (groups, antennas))
        return unit(responses @ noise.whitener.T)
    if channel is None:
        return None
    matrix = read_channel(channel)
    if len(matrix) != antennas:
        raise InputError(
            f"`channel` has shape {matrix.shape} but the recording has {antennas} antennas; "
            "give G as (antennas, elements) and the recording as (..., antennas, snapshots)"
        )
    return noise.combiner(group_channels(matrix, equal_share(matrix.shape[1], groups, "`groups`")))
