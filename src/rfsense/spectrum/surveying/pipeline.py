"""`survey`: scan each recording, describe its events, and gather them into signals."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from statistics import median

import numpy as np

from rfsense.core.errors import InputError, naming
from rfsense.core.types import Array, PathLike, Progress
from rfsense.recordings import RecordingLike
from rfsense.recordings.opening import as_recording
from rfsense.recordings.recording import Recording
from rfsense.spectrum.scanning.result import ScanResult
from rfsense.spectrum.scanning.scanner import scan
from rfsense.spectrum.surveying.baseline import is_new, load_baseline
from rfsense.spectrum.surveying.gathering import Group, gather
from rfsense.spectrum.surveying.hearing import Heard, Stretch, baseband, hear, stretches_of
from rfsense.spectrum.surveying.occupancy import channel_edges, occupancies, time_on
from rfsense.spectrum.surveying.result import ChannelUse, Portrait, Signal, SurveyResult, Views

_MOST_PORTRAITS, _PORTRAIT_SAMPLES = 12, 2048


def survey(
    recordings: RecordingLike | Iterable[RecordingLike],
    sample_rate: float | None = None,
    *,
    channels: tuple[float, float, float] | None = None,
    baseline: PathLike | None = None,
    pfa: float | None = None,
    false_alarms_per_hour: float | None = None,
    min_snr_db: float | None = None,
    on_error: Callable[[InputError], None] | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> SurveyResult:
    """List the signals of a band: what each sends, how often, and whether it is new.

    The transmissions and carriers are those that `scan` finds, at its false-alarm rate. Each is described by
    itself, and those of one band and keying are gathered into a signal.

    Args:
        recordings: Samples of shape `([channels,] samples)`, a path or what `rfsense.open` returns, or a list
            of these.
        sample_rate: Samples per second. By default each recording must say.
        channels: The start, stop and step in hertz of channels whose occupancy to measure, as offsets or as
            frequencies on the air; none by default.
        baseline: A file from `save_baseline`, against which signals are marked `new`; none by default.
        pfa: False events per 1,024 samples; 1e-6 by default.
        false_alarms_per_hour: The same promise in time, instead of `pfa`.
        min_snr_db: Leave out transmissions and carriers under this SNR in their own band; none by default.
        on_error: Called with the error of a recording that cannot be surveyed, after which the rest go on.
            By default the error is raised.
        jobs: Threads for each scan; one for each core, up to four, by default.
        progress: Called with the samples done and the total, for each recording in turn.

    Returns:
        The signals of all the recordings together, and the occupancy of the channels.

    Example:
        >>> import rfsense
        >>> sent = [rfsense.spectrum.Burst(t, t + 0.02, 2e5, 2.4e5, 5, "fsk") for t in (0.05, 0.15, 0.35, 0.45)]
        >>> scene = rfsense.spectrum.simulate(duration_s=0.5, bursts=sent, flaws=(), seed=1)
        >>> (signal,) = rfsense.spectrum.survey(scene.samples, scene.sample_rate).signals
        >>> signal.modulation, signal.count, round(signal.period_s, 3)
        ('fsk', 4, 0.1)
    """
    edges = None if channels is None else channel_edges(channels)
    known, on_air = ((), None) if baseline is None else load_baseline(baseline)
    first: ScanResult | None = None
    heard, stretches, sources, warnings = list[Heard](), list[Stretch](), list[str](), list[str]()
    tests, expected = 0, 0.0
    for given in [recordings] if _is_one(recordings) else recordings:  # type: ignore[union-attr]
        try:
            recording = as_recording(given, sample_rate)  # type: ignore[arg-type]
            with naming(recording.source):
                on_air_here = _check_surveyable(recording, on_air)
                found = scan(
                    recording,
                    pfa=pfa,
                    false_alarms_per_hour=false_alarms_per_hour,
                    min_snr_db=min_snr_db,
                    jobs=jobs,
                    progress=progress,
                )
                parts = stretches_of(recording, found)
                heard += hear(found, parts, min_snr_db)
        except InputError as error:
            if on_error is None:
                raise
            on_error(error)
            continue
        first, on_air = first or found, on_air_here
        stretches += parts
        sources.append(recording.source)
        warnings += [f"{recording.source}: {warning}" for warning in found.warnings]
        tests, expected = tests + found.tests, expected + found.expected_false_alarms
    if first is None:
        raise InputError("there is no recording that can be surveyed")

    start_time, tuning = _set_clock(stretches), stretches[0].tuning
    groups = sorted(gather(heard, start_time is not None), key=lambda group: sum(_band(group)))
    signals = [_signal(group, stretches, tuning) for group in groups]
    if baseline is not None:
        signals = [replace(signal, new=is_new(signal, known)) for signal in signals]
    uses = [] if edges is None else _channels(edges, heard, stretches)
    if uses and all(use.occupancy is None for use in uses):
        warnings.append("no recording holds any of the `channels`; check their frequencies")
    span = stretches[0].clock_s, stretches[0].clock_s + first.duration_s
    activity = tuple(np.array([(h.start, h.start + h.length) for h in group.members]) for group in groups)
    return SurveyResult(
        signals=tuple(signals),
        channels=tuple(uses),
        sources=tuple(sources),
        center_frequency=tuning,
        start_time=start_time,
        duration_s=sum(stretch.duration_s for stretch in stretches),
        pfa=first.pfa,
        tests=tests,
        expected_false_alarms=expected,
        known=known,
        views=Views(first.overview, span, _portraits(groups, signals), activity),
        warnings=tuple(warnings),
    )


def _is_one(recordings: object) -> bool:
    if isinstance(recordings, list | tuple) and recordings:
        return isinstance(recordings[0], int | float | complex | np.number)
    return isinstance(recordings, str | os.PathLike | Recording) or hasattr(recordings, "__array__")


def _check_surveyable(recording: Recording, on_air: bool | None) -> bool:
    """Refuse a pipe, or bands that cannot be compared with the others. Returns whether its tuning is known."""
    if recording.samples is None:
        raise InputError("a survey reads each transmission twice, which a pipe does not allow; save it first")
    tuned = {capture.center_frequency is not None for capture in recording.captures}
    if len(tuned | ({on_air} - {None})) > 1:
        raise InputError(
            "frequencies cannot be compared unless the tuning is known for all recordings and the baseline, or "
            "for none; give `center_frequency` for those that lack it"
        )
    return tuned.pop()


def _set_clock(stretches: Sequence[Stretch]) -> datetime | None:
    """Place the stretches by their times if all have one, and else end to end. Returns the earliest time."""
    times = [stretch.time for stretch in stretches if stretch.time]
    if len(times) == len(stretches):
        for stretch, time in zip(stretches, times, strict=True):
            stretch.clock_s = (time - min(times)).total_seconds()
        return min(times)
    for earlier, later in pairwise(stretches):
        later.clock_s = earlier.clock_s + earlier.duration_s
    return None


def _band(group: Group) -> tuple[float, float]:
    parts = group.hops or [group]
    return min(p.centre - p.width / 2 for p in parts), max(p.centre + p.width / 2 for p in parts)


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(median(known), 2) if known else None


def _signal(group: Group, stretches: Sequence[Stretch], tuning: float | None) -> Signal:
    (low, high), members, zero = _band(group), group.members, tuning or 0
    heard_in = {heard.stretch for heard in members}
    watched = sum(s.duration_s for s in stretches if s in heard_in or s.low <= group.centre <= s.high)
    return Signal(
        low_hz=round(low - zero, 3),
        high_hz=round(high - zero, 3),
        modulation=group.modulation,
        symbol_rate=group.symbol_rate and float(f"{group.symbol_rate:.6g}"),
        count=len(members),
        period_s=group.period and round(group.period, 9),
        length_s=round(group.length, 9),
        duty=min(time_on(members) / watched, 1.0),
        first_s=round(members[0].start, 9),
        last_s=round(max(heard.start + heard.length for heard in members), 9),
        snr_db=_median(heard.event.snr_db for heard in members),
        power_dbfs=_median(heard.event.power_dbfs for heard in members),
        carrier=group.is_carrier,
        hops_hz=tuple(sorted(round(hop.centre - zero, 3) for hop in group.hops)),
        absolute_low_hz=None if tuning is None else round(low, 3),
        absolute_high_hz=None if tuning is None else round(high, 3),
        new=None,
    )


def _channels(edges: Array, heard: Sequence[Heard], stretches: Sequence[Stretch]) -> list[ChannelUse]:
    """The edges are on the air if their middle lies nearer to the tuning than to zero."""
    tuning, middle = stretches[0].tuning, (edges[0] + edges[-1]) / 2
    zero = tuning or 0
    is_on_air = abs(middle - zero) < abs(middle) or any(s.low <= middle <= s.high for s in stretches)
    edges = edges if is_on_air else edges + zero
    return [
        ChannelUse(low - zero, high - zero, used, *((None, None) if tuning is None else (low, high)))
        for (low, high), used in zip(
            pairwise(edges.tolist()), occupancies(edges, heard, stretches), strict=True
        )
    ]


def _portraits(groups: Sequence[Group], signals: Sequence[Signal]) -> tuple[Portrait, ...]:
    """Those of the new signals first, then of the strongest."""
    order = sorted(range(len(signals)), key=lambda n: (not signals[n].new, -(signals[n].snr_db or 0)))
    portraits = []
    for number in sorted(order[:_MOST_PORTRAITS]):
        best = max(groups[number].members, key=lambda heard: heard.event.snr_db or 0)
        samples, rate = baseband(best.stretch.recording, best.event)
        portraits.append(Portrait(number, samples[:_PORTRAIT_SAMPLES].copy(), rate))
    return tuple(portraits)
