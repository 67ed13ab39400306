"""`survey`: scan each recording, describe its events, and gather them into signals."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain
from typing import Literal

import numpy as np

from rfsense.core.errors import InputError, naming
from rfsense.core.types import PathLike, Progress
from rfsense.recordings import RecordingLike, input_paths
from rfsense.recordings.recording import Recording
from rfsense.spectrum.archives import Opener, each_recording, is_stream, name_of
from rfsense.spectrum.scanning.selection import Request, Selection
from rfsense.spectrum.surveying.baseline import load_baseline
from rfsense.spectrum.surveying.clock import INCOMPARABLE
from rfsense.spectrum.surveying.description import Verdict
from rfsense.spectrum.surveying.export import earlier_bursts, extract_signals
from rfsense.spectrum.surveying.hearing import Batch, Listener
from rfsense.spectrum.surveying.occupancy import channel_edges
from rfsense.spectrum.surveying.result import Signal, SurveyResult
from rfsense.spectrum.surveying.tally import Tally


def survey(
    recordings: RecordingLike | Iterable[RecordingLike],
    sample_rate: float | None = None,
    *,
    channels: tuple[float, float, float] | None = None,
    baseline: PathLike | None = None,
    pfa: float | None = None,
    false_alarms_per_hour: float | None = None,
    bridge_s: float | Literal["auto"] = "auto",
    min_snr_db: float | None = None,
    dbm_offset: float | None = None,
    identify: Callable[[Recording], Verdict] | None = None,
    extract: PathLike | None = None,
    overwrite: bool = False,
    center_frequency: float | None = None,
    format: str | None = None,
    var: str | None = None,
    on_signal: Callable[[Signal], None] | None = None,
    on_error: Callable[[InputError], None] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> SurveyResult:
    """List the signals of a band: what each sends, how often, and whether it is new.

    The transmissions and carriers are those that `scan` finds, at its false-alarm rate. A few of each kind are
    described, and those of one band and keying are gathered into a signal.

    Args:
        recordings: Samples of shape `([channels,] samples)`, a path or what `rfsense.open` returns, or a list
            of these. Pipes and logs of sweeps will do.
        sample_rate: Samples per second. By default each recording must say.
        channels: The start, stop and step in hertz of channels whose occupancy to measure, as offsets or as
            frequencies on the air; none by default.
        baseline: A file from `save_baseline`, against which signals are marked `new`; none by default.
        pfa: False events per 1,024 samples; 1e-6 by default.
        false_alarms_per_hour: The same promise in time, instead of `pfa`.
        bridge_s: Shorter gaps in one band do not split a transmission; ``"auto"`` by default, as for `scan`.
        min_snr_db: Leave out transmissions and carriers under this SNR in their own band; none by default.
        dbm_offset: The power in dBm of a tone at full scale, which turns dBFS into dBm; unknown by default.
            Where a recording does not say what full scale is, it is then an amplitude of 1.
        identify: Names the sender of a burst, such as ``functools.partial(rfsense.emitters.identify, model)``.
            By default senders are not named.
        extract: A folder in which to write a folder of recordings for each signal, as `emitters.enroll` takes
            them. Those of an earlier survey are removed. None by default.
        overwrite: Let them replace other recordings of their names; False by default.
        center_frequency: The tuning of the recordings given as paths; by default each file's own.
        format: Their format, as for `rfsense.open`; by default what each file tells.
        var: The array to read from each, as for `rfsense.open`.
        on_signal: Called with each signal as it is first heard, without waiting for its end. It then holds that
            one transmission, as far as it has come. Nothing is called by default.
        on_error: Called with the error of a recording that cannot be surveyed, after which the rest go on.
            By default the error is raised.
        jobs: Cores to use; all by default. The result does not depend on it.
        scheduler: The address of a Dask scheduler, whose workers then read the files; none by default.
        progress: Called with the recordings done and their number or, for a single one, with its samples.

    Returns:
        The signals of all the recordings together, and the occupancy by channel and by hour.

    Example:
        >>> import rfsense
        >>> sent = [rfsense.spectrum.Burst(t, t + 0.02, 2e5, 2.4e5, 5, "fsk") for t in (0.05, 0.15, 0.35, 0.45)]
        >>> scene = rfsense.spectrum.simulate(duration_s=0.5, bursts=sent, flaws=(), seed=1)
        >>> (signal,) = rfsense.spectrum.survey(scene.samples, scene.sample_rate).signals
        >>> signal.modulation, signal.count, round(signal.period_s, 3)
        ('fsk', 4, 0.1)
    """
    inputs: list[RecordingLike] = [recordings] if _is_one(recordings) else list(recordings)  # type: ignore[arg-type, list-item]
    if dbm_offset is not None and not math.isfinite(dbm_offset):
        raise InputError(f"`dbm_offset` must be a number of decibels, not {dbm_offset}")
    edges = None if channels is None else channel_edges(channels)
    known = None if baseline is None else load_baseline(baseline)
    request = Request(
        pfa, false_alarms_per_hour, bridge_s, selection=Selection(min_snr_db=min_snr_db), keep=False
    )
    opener = Opener(sample_rate, center_frequency, format, var)
    listener = Listener(opener, request, identify, bool(on_signal), None if dbm_offset is None else 1.0)
    earlier = [] if extract is None else earlier_bursts(extract, _extractable(inputs), overwrite)
    # Bands on the air cannot be set against mere offsets, so each sort has its tally, and the larger is kept.
    tallies = {on_air: Tally(edges, known, dbm_offset, bool(identify), on_signal) for on_air in (True, False)}
    taken: dict[bool, list[RecordingLike]] = {True: [], False: []}
    is_alone, left_out = len(inputs) == 1, []

    def refuse(given: RecordingLike, error: InputError) -> None:
        if on_error is None:
            raise error
        left_out.append(name_of(given))
        on_error(error)

    # A recording that is alone is tallied as it is scanned. Among others, it counts only once it is whole.
    work: Callable[[RecordingLike, int | None], Iterable[Batch]] = listener.listen_to_end
    outcomes = each_recording(
        listener.listen if is_alone and not scheduler else work, inputs, jobs, scheduler, listener.listen
    )
    for done, (outcome, given) in enumerate(zip(outcomes, inputs, strict=True), 1):
        try:
            if isinstance(outcome, InputError):
                raise outcome
            with naming(name_of(given)):
                first = next(batches := iter(outcome))
                on_air = first.stretches[0].tuning is not None
                taken[on_air].append(given)
                tallies[on_air].add(chain([first], batches), progress if is_alone else None)
        except InputError as error:
            refuse(given, error)
        if progress and not is_alone:
            progress(done, len(inputs))
    on_air = len(tallies[True].sources) >= len(tallies[False].sources)
    for source in tallies[not on_air].sources:
        refuse(source, InputError(f"{source}: {INCOMPARABLE}"))
    if not tallies[on_air].sources:
        raise InputError("there is no recording that can be surveyed")
    result, groups = tallies[on_air].finish()
    signals = zip(result.signals, groups, strict=True)
    logs = [] if extract is None else extract_signals(signals, taken[on_air], opener, extract, earlier)
    remarks = [f"{log}: a log of sweeps has no samples to `extract`" for log in logs[:1]]
    return replace(result, left_out=tuple(left_out), warnings=(*result.warnings, *remarks))


def _is_one(recordings: object) -> bool:
    if isinstance(recordings, list | tuple) and recordings:
        return isinstance(recordings[0], int | float | complex | np.number)
    return isinstance(recordings, str | os.PathLike | Recording) or hasattr(recordings, "__array__")


def _extractable(inputs: list[RecordingLike]) -> list[PathLike]:
    """The files behind the inputs, none of which may be a pipe."""
    if any(map(is_stream, inputs)):
        raise InputError(
            "a pipe's samples are not kept, so `extract` cannot write them; save them to a file first"
        )
    named = [
        input_paths(each) if isinstance(each, str | os.PathLike) else getattr(each, "paths", ())
        for each in inputs
    ]
    return [path for paths in named for path in paths]
