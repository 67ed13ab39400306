"""Channels, patterns and snapshots, from arrays or files, with their shapes checked."""

import math
import os
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.recordings.opening import RecordingLike, as_recording
from rfsense.recordings.recording import Recording
from rfsense.recordings.stores import whole
from rfsense.ris.simulation.scenarios import MOST_ANTENNAS
from rfsense.ris.surfaces import Surface

#: The most numbers in a channel, a set of patterns or a codebook, which are held in memory.
MOST_VALUES = 1 << 25
#: Few enough to stay in the cache, and to be summed without loading compiled kernels.
_VALUES_AT_ONCE = 120_000


def read_values(source: RecordingLike, option: str, *, gains: bool = False) -> Array:
    """An array, or the numbers in a file as stored. `gains` may have gaps (NaN), and are never I/Q pairs."""
    if isinstance(source, str | os.PathLike | Recording):
        recording = as_recording(source)
        if not 0 < math.prod(recording.shape) <= MOST_VALUES:
            raise InputError(f"{recording.source}: {option} must be a file of 1 to {MOST_VALUES:,} numbers")
        source = recording.read() if recording.is_iq and not gains else whole(recording.store)
    values = np.asarray(source)
    if values.dtype.kind not in "biufc" or not values.size:
        raise InputError(f"{option} holds no numbers; give a numeric array")
    if not (gains or np.isfinite(values).all()):
        raise InputError(f"{option} holds NaN or infinity; repair or remove those values")
    return values


def read_channel(source: RecordingLike) -> Array:
    """G as (antennas, elements). A vector is one antenna."""
    channel = np.atleast_2d(read_values(source, "`channel`")).astype(complex)
    if channel.ndim > 2 or len(channel) > MOST_ANTENNAS:
        raise InputError(
            f"`channel` has shape {channel.shape}; give G as (antennas, elements), "
            f"with at most {MOST_ANTENNAS} antennas"
        )
    if not channel.any():
        raise InputError("`channel` is all zeros, so no setting makes a difference; check the measurement")
    return channel


def read_vector(source: RecordingLike, option: str, channel: Array, axis: int) -> Array:
    """A vector with one value for each antenna (`axis` 0) or each element (`axis` 1) of `channel`."""
    values = read_values(source, option)
    if values.size == channel.shape[axis] == max(values.shape, default=1):
        return values.astype(complex).ravel()
    advice = f"give one value for each {('antenna', 'element')[axis]}"
    if values.size == channel.shape[1 - axis]:
        advice += ", or transpose G to (antennas, elements)"
    raise InputError(
        f"{option} has shape {values.shape}, but `channel` has {channel.shape[0]} antennas and "
        f"{channel.shape[1]} elements; {advice}"
    )


def read_patterns(source: RecordingLike, option: str, surface: Surface) -> Array:
    """Diagonal settings as (patterns, elements), from coefficients or from the numbers of the states."""
    values = read_values(source, option)
    if values.ndim not in (2, 3):
        raise InputError(f"{option} has shape {values.shape}; give one row of L values for each setting")
    values = values.reshape(len(values), -1)
    if np.iscomplexobj(values) or values.min() < 0 or np.any(values % 1):
        return values.astype(complex)
    if (levels := surface.levels) is None or values.max() >= len(levels):
        raise InputError(
            f"{option} holds state numbers up to {int(values.max())}; "
            "say what they stand for with `bits` or `states`, or give complex coefficients"
        )
    return np.asarray(levels[values.astype(int)])


def read_snapshots(source: RecordingLike, what: str) -> Recording:
    """A recording of (..., antennas, snapshots), or a vector from one antenna."""
    recording = as_recording(source)
    if recording.samples is None:
        raise InputError(f"{what} cannot come from a pipe; save it to a file")
    if recording.dtype.kind != "c":
        raise InputError(f"{what} is real-valued; give complex baseband (I and Q) snapshots")
    if antennas_of(recording) > MOST_ANTENNAS or not math.prod(recording.shape):
        raise InputError(
            f"{what} has shape {recording.shape}; give (..., antennas, snapshots), "
            f"with 1 to {MOST_ANTENNAS} antennas"
        )
    return recording


def antennas_of(recording: Recording) -> int:
    """The length of the axis before the snapshots."""
    return recording.shape[-2] if recording.ndim > 1 else 1


def stream_scatters(
    recording: Recording, scatter: Callable[[Array], Array], block: int, groups: int = 1
) -> Iterator[Array]:
    """`scatter` of each whole block, capture by capture, as (blocks, groups, antennas, antennas).

    The recording is ([captures,] [groups,] antennas, snapshots), and only a little of it is in memory.
    """
    antennas, usable = antennas_of(recording), recording.shape[-1] // block * block
    captures = math.prod(recording.shape[:-2]) // groups
    # With fewer snapshots in a block than antennas, its scatter matrix is larger than its samples.
    values_per_snapshot = groups * antennas * math.ceil(antennas / block)
    span = max(1, _VALUES_AT_ONCE // values_per_snapshot)  # snapshots in one read
    together = max(1, span // usable)  # captures in one read
    step = max(span // block, 1) * block

    def read(first: int, start: int, stop: int) -> Array:
        chosen = [slice(first, first + together)] if captures > 1 else []
        return recording[*chosen, ..., start:stop].reshape(-1, groups, antennas, stop - start)

    for first, start in product(range(0, captures, together), range(0, usable, step)):
        stop = min(start + step, usable)
        if block > span:  # one block, summed in parts
            parts = (scatter(read(first, at, min(at + span, stop))) for at in range(start, stop, span))
            yield np.asarray(sum(parts))
        else:
            blocks = read(first, start, stop).reshape(-1, groups, antennas, (stop - start) // block, block)
            yield scatter(np.moveaxis(blocks, 3, 1)).reshape(-1, groups, antennas, antennas)
