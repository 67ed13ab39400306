"""A survey's signals and occupancy as tables, and its signals as folders of recordings."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rfsense.core.files import check_output, table_kind, write_csv
from rfsense.core.records import public_fields
from rfsense.core.types import PathLike
from rfsense.recordings import RecordingLike, sigmf_kind
from rfsense.recordings.formats.sweep_logs import SweepLog
from rfsense.recordings.writing import write_recording
from rfsense.spectrum.archives import Opener
from rfsense.spectrum.scanning.result import Event
from rfsense.spectrum.surveying.groups import Group
from rfsense.spectrum.surveying.isolation import isolated
from rfsense.spectrum.surveying.result import Signal, SurveyResult

_SIGNALS = ("signal", *public_fields(Signal))
_OCCUPANCY = (
    "hour_start_s",
    "hour_start_time",
    "low_hz",
    "high_hz",
    "absolute_low_hz",
    "absolute_high_hz",
    "occupancy",
)
#: What each table may replace.
SIGNAL_TABLE, OCCUPANCY_TABLE = table_kind(_SIGNALS), table_kind(_OCCUPANCY)
_EXTRACTED = sigmf_kind("an earlier extracted burst", lambda document: "rfsense:signal" in document["global"])
_FOLDER, _FILE = re.compile(r"signal\d{2,}"), re.compile(r"burst\d{3,}\.sigmf-(meta|data)")
#: The most transmissions of a signal that are extracted.
_MOST_EXTRACTED = 100


def save_signals(
    result: SurveyResult, path: PathLike, inputs: Iterable[PathLike] = (), overwrite: bool = False
) -> None:
    """Write a table with a row for each signal. Its lists are joined by spaces or, for names, semicolons.

    Args:
        result: The survey.
        path: The CSV file. It may replace an earlier table of signals.
        inputs: Files that it must never replace; none by default.
        overwrite: Let it replace a file of another kind; False by default.
    """

    def row(number: int, signal: Signal) -> list[object]:
        lists = {"hops_hz": " ".join(map(str, signal.hops_hz)), "emitters": "; ".join(signal.emitters)}
        return [number, *(lists.get(name, getattr(signal, name)) for name in _SIGNALS[1:])]

    write_csv(path, _SIGNALS, (row(*each) for each in enumerate(result.signals, 1)), inputs, overwrite)


def save_occupancy(
    result: SurveyResult, path: PathLike, inputs: Iterable[PathLike] = (), overwrite: bool = False
) -> None:
    """Write a table of occupancy: each channel over the whole survey, then each hour's band and channels.

    A row for the whole survey has no hour, and a row for the whole band has no frequencies.

    Args:
        result: The survey.
        path: The CSV file. It may replace an earlier table of occupancy.
        inputs: Files that it must never replace; none by default.
        overwrite: Let it replace a file of another kind; False by default.
    """
    bands = [(c.low_hz, c.high_hz, c.absolute_low_hz, c.absolute_high_hz) for c in result.channels]

    def rows() -> Iterator[Sequence[object]]:
        yield from ((None, None, *band, c.occupancy) for band, c in zip(bands, result.channels, strict=True))
        for hour in result.hours:
            for band, used in zip([(None,) * 4, *bands], [hour.occupancy, *hour.channels], strict=True):
                yield hour.start_s, hour.start_time, *band, used

    write_csv(path, _OCCUPANCY, rows(), inputs, overwrite)


def earlier_bursts(folder: PathLike, inputs: Sequence[PathLike], overwrite: bool) -> list[Path]:
    """The files that an earlier survey extracted into `folder`. Other files of their names are refused."""
    check_output(Path(folder, "signal01", "burst"))
    found = Path(folder).glob("signal*/burst*")
    earlier = [path for path in found if _FOLDER.fullmatch(path.parent.name) and _FILE.fullmatch(path.name)]
    for path in earlier:
        check_output(path, inputs, _EXTRACTED, overwrite)
    return earlier


def extract_signals(
    signals: Iterable[tuple[Signal, Group]],
    inputs: Sequence[RecordingLike],
    opener: Opener,
    folder: PathLike,
    earlier: Sequence[Path],
) -> list[str]:
    """Write a folder for each signal, with a recording for each of its latest transmissions.

    A carrier without a known modulation gets none: it is usually the receiver's own spur, and has no sender to learn.
    Returns the names of the inputs that hold no samples to extract.
    """
    for path in earlier:
        path.unlink()
        with suppress(OSError):  # it holds more
            path.parent.rmdir()
    wanted: defaultdict[int, list[tuple[int, int, Event]]] = defaultdict(list)
    for signal, (summary, group) in enumerate(signals, 1):
        if summary.carrier and summary.modulation in (None, "tone"):
            continue
        for burst, member in enumerate(group.members[-_MOST_EXTRACTED:], 1):
            wanted[member.frame.recording].append((signal, burst, member.event))
    lacking = []
    for number, bursts in sorted(wanted.items()):
        recording = opener(inputs[number - 1])
        if isinstance(recording, SweepLog):
            lacking.append(recording.source)
            continue
        for signal, burst, event in bursts:
            about = {
                "signal": signal,
                "source": recording.source,
                "start_s": event.start_s,
                "end_s": event.end_s,
            }
            path = Path(folder, f"signal{signal:02d}", f"burst{burst:03d}.sigmf-meta")
            cut = isolated(recording, 0, event)
            write_recording(path, cut, metadata=about | cut.metadata, inputs=recording.paths)
    return lacking
