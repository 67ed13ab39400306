"""A recording's rate, tunings and times: filling them in, and joining or cutting recordings by them."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from rfsense.core.checks import check_positive
from rfsense.core.errors import InputError
from rfsense.recordings.names import NameHints
from rfsense.recordings.recording import Recording
from rfsense.recordings.stores import section, stacked

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
#: A message lists this many choices.
_LISTED = 20


def unix_time(seconds: float) -> datetime | None:
    """The time so many seconds after 1970 began; None for zero, which recorders write for "unknown", or nonsense."""
    return _later(_EPOCH, seconds) if seconds > 0 else None


def _later(time: datetime, seconds: float) -> datetime | None:
    with contextlib.suppress(OverflowError):
        return time + timedelta(seconds=seconds)
    return None


def completed(recording: Recording, hints: NameHints) -> Recording:
    """Fill in from the file's name what the file itself does not say."""
    first, *others = recording.captures
    if first.center_frequency is None and not others:
        first = replace(first, center_frequency=hints.center_frequency)
    first = replace(first, start_time=first.start_time or hints.start_time)
    return replace(
        recording, sample_rate=recording.sample_rate or hints.sample_rate, captures=(first, *others)
    )


def overridden(recording: Recording, sample_rate: float | None, center_frequency: float | None) -> Recording:
    """Apply the caller's values. Retunings keep their distance from the first tuning."""
    if sample_rate is not None:
        check_positive(sample_rate, "`sample_rate`")
        recording = replace(recording, sample_rate=float(sample_rate))
    if center_frequency is not None:
        if not math.isfinite(center_frequency):
            raise InputError(f"`center_frequency` must be a number of hertz, not {center_frequency}")
        first = recording.center_frequency
        offsets = [
            0 if first is None or capture.center_frequency is None else capture.center_frequency - first
            for capture in recording.captures
        ]
        captures = [
            replace(capture, center_frequency=float(center_frequency + offset))
            for capture, offset in zip(recording.captures, offsets, strict=True)
        ]
        recording = replace(recording, captures=tuple(captures))
    return recording


def timed(recording: Recording) -> Recording:
    """Give a capture without a time that of the one before, plus the samples between them, lost ones included."""
    rate, captures = recording.sample_rate, list(recording.captures)
    for index in range(1, len(captures)):
        before, capture = captures[index - 1 : index + 1]
        if rate and before.start_time and not capture.start_time:
            between = capture.sample_start - before.sample_start + capture.lost_samples
            captures[index] = replace(capture, start_time=_later(before.start_time, between / rate))
    if gaps := [capture.lost_samples for capture in captures if capture.lost_samples]:
        recording.warnings.append(
            f"the recorder lost {sum(gaps):,} samples in {len(gaps):,} gap(s); times of day allow for them, "
            "and seconds into the recording do not"
        )
    recording.captures = tuple(captures)
    return recording


def at_one_rate(recording: Recording, rates: Mapping[int, float | None], var: str | None) -> Recording:
    """Apply the ``rates`` that hold from some samples on. If they differ, ``var`` picks a part by its number."""
    runs = itertools.groupby(rates, lambda start: rates[start] or recording.sample_rate)
    rate_from = {next(starts): rate for rate, starts in runs}
    if len(rate_from) == 1:
        return replace(recording, sample_rate=rate_from.popitem()[1])
    spans = itertools.pairwise([*rate_from, recording.shape[-1]])
    parts = {str(number): span for number, span in enumerate(spans, 1)}
    if var not in parts:
        listed = [f"{number} ({rate_from[start] or 0:,.12g} Hz)" for number, (start, _) in parts.items()]
        raise InputError(
            f"the sample rate changes; give `var` one of its parts: {', '.join(listed[:_LISTED])}"
        )
    start, stop = parts[var]
    captures = [
        replace(capture, sample_start=capture.sample_start - start)
        for capture in recording.captures
        if capture.sample_start == start or start < capture.sample_start < stop
    ]
    captures[0] = replace(captures[0], lost_samples=0)
    store = section(recording.store, recording.ndim - 1, start, stop)
    return replace(
        recording,
        store=store,
        sample_rate=rate_from[start],
        captures=tuple(captures),
        variable=var,
        sigmf=None,
    )


def as_channels(readers: Mapping[str, Callable[[], Recording]], var: str | None, holder: str) -> Recording:
    """The recording named ``var``, or else all of them as the channels of one, if they were made together."""
    choice = f"choose one with `var`: {', '.join(list(readers)[:_LISTED])}"
    if var is not None and var not in readers:
        raise InputError(f"the {holder} has no recording named {var!r}; {choice}")
    recordings = [read() for name, read in readers.items() if var in (None, name)]
    first = recordings[0]
    if len(recordings) == 1:
        return replace(first, variable=var)
    traits: dict[str, Callable[[Recording], object]] = {
        "sample rate": lambda each: each.sample_rate,
        "length": lambda each: each.shape,
        "sample type": lambda each: (each.store.dtype, each.is_iq, each.coding),
        "tuning or time": lambda each: (each.captures, each.metadata.get("core:offset") or 0),
    }
    for name, trait in traits.items():
        if any(trait(each) != trait(first) for each in recordings):
            raise InputError(
                f"the {holder}'s recordings differ in {name}, so they are not channels of one; {choice}"
            )
    return replace(
        first,
        store=stacked([each.store for each in recordings]),
        paths=tuple(path for each in recordings for path in each.paths),
        warnings=list(dict.fromkeys(warning for each in recordings for warning in each.warnings)),
        sigmf=None,
    )
