"""The logs of `rtl_power` and `hackrf_sweep`, from a file or a pipe.

Each row is one hop of a sweep: ``date, time, low Hz, high Hz, step Hz, samples, dB, dB, ...``, in local time.
`rtl_power` puts its first bin's centre on the lower edge, and writes its last value twice. `hackrf_sweep` fills
the row's band with whole bins, and writes the hops out of order.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.recordings import limits
from rfsense.recordings.pipe import Inflow
from rfsense.recordings.recording import Capture, Recording
from rfsense.recordings.source import CHUNK_BYTES, Source
from rfsense.recordings.stores import Derived, Key, Store

FORMATS = RTL_POWER, HACKRF_SWEEP = "rtl_power", "hackrf_sweep"
MOST_BINS = 1 << 22
_ROW = re.compile(
    rb"^(?:\xef\xbb\xbf)?(\d{4}-\d\d-\d\d), *(\d\d?:\d\d:\d\d(?:\.\d+)?),( *[\d.e+]+, *[\d.e+]+, *[\d.e+]+), *\d+,(.*)",
    re.M,
)
#: The start of such a row as a spreadsheet may save it, with any date, delimiter and quotes: its edges and step.
_RESAVED_ROW = re.compile(rb'\d:\d\d(?:[.,]\d+)?[",;\t ]+(\d{7,11})[",;\t ]+(\d{7,11})[",;\t ]+(\d{1,9})\D')
#: The band of every row of `hackrf_sweep`.
_HACKRF_HOP_HZ = 5e6
#: A level past this stands for an infinite one.
_MOST_DB = 300
#: So many sweeps in a row that lack the same hops are a new plan.
_CHANGED_SWEEPS = 3
_NUMBER = re.compile(rb" *-?\d+(\.\d*)? *")


class _Row(NamedTuple):
    """`hop` is the text of its edges and step, and `is_latest` says that no later row has arrived yet."""

    date: bytes
    time: bytes
    hop: bytes
    values: bytes
    is_latest: bool


@dataclass(frozen=True, eq=False)
class Plan:
    """The bins of a sweep, in order of frequency.

    Attributes:
        centres: Their frequencies in hertz.
        middle: Half way between the outer edges that the rows state.
        step: The bins' width.
        hops: The first bin of each tuning, and last the number of bins.
        places: For each row's hop, its number of values, those of them that are bins, and which bins.
    """

    centres: Array
    middle: float
    step: float
    hops: Array
    places: dict[bytes, tuple[int, slice, slice]]

    @property
    def bands(self) -> list[tuple[float, float]]:
        """The edges of each range that is swept without a gap."""
        parts = np.split(self.centres, np.flatnonzero(np.diff(self.centres) > 2.5 * self.step) + 1)
        return [(float(part[0]) - self.step / 2, float(part[-1]) + self.step / 2) for part in parts]


class Sweep(NamedTuple):
    """A level in decibels for each bin of `plan`, NaN where the log has none. `is_latest` is as for a row."""

    time: datetime
    levels: Array
    plan: Plan
    is_latest: bool


@dataclass(eq=False, repr=False, kw_only=True)
class SweepLog(Recording):
    """Levels in decibels, of shape ``(sweeps, bins)``. Its centre frequency is the middle of the swept range.

    A level that the log lacks is NaN.

    `sweeps` reads them one by one; from a pipe it does so once, and the shape has no sweeps.
    """

    sweeps: Callable[[], Iterator[Sweep]]
    plan: Plan
    inflow: Inflow | None = None

    @property
    def samples(self) -> int | None:
        return None if self.inflow else self.shape[-1]

    def blocks(self, size: int, raw: bool = False) -> Iterator[Array]:
        """Blocks of bins from a file, and single sweeps, `(1, bins)`, from a pipe."""
        return (sweep.levels[None] for sweep in self.sweeps()) if self.inflow else super().blocks(size, raw)


def format_of(head: bytes) -> str | None:
    """Which tool's log starts with `head`, perhaps under titles or headings; None if it is no such log."""
    row = _ROW.search(head)
    if row is None:
        return None
    try:
        low, high, step = map(float, row[3].split(b","))
    except ValueError:
        return None
    if not (low >= 0 and 0 < step <= 1.01 * (high - low)):
        return None
    return HACKRF_SWEEP if b"." in row[2] or high - low == _HACKRF_HOP_HZ else RTL_POWER


def check_not_resaved(head: bytes) -> None:
    """Refuse a log that a spreadsheet has rewritten, whose levels would pass for a table of samples."""
    if row := _RESAVED_ROW.search(head):
        low, high, step = map(int, row.groups())
        if 0 < step <= high - low:
            raise InputError(
                "it looks like a log of sweeps with its dates or commas changed; give the log as the tool "
                "wrote it, or `format='csv'` if it is a table of samples"
            )


def read(source: Source, var: str | None) -> SweepLog:
    """Open a log, of which only the first sweep is read now."""
    warnings: list[str] = []

    def chunks() -> Iterator[bytes]:
        return (source.read(start, CHUNK_BYTES) for start in range(0, source.size, CHUNK_BYTES))

    def sweeps() -> Iterator[Sweep]:
        return _sweeps(_rows(chunks(), warnings), warnings)

    def levels(key: Key) -> Array:
        limits.check_loadable(source.size)
        whole = np.full(shape, np.nan, np.float32)
        alike = (sweep for sweep in sweeps() if sweep.plan.places == first.plan.places)
        for row, sweep in zip(whole, alike, strict=False):
            row[:] = sweep.levels
        return whole[key]

    first = _first(sweeps())
    lowest = b"," + next(iter(first.plan.places)) + b","
    shape = max(sum(lines.count(lowest) for lines in _whole_lines(chunks())), 1), len(first.levels)
    return _log(first, sweeps, Derived(shape, np.dtype(np.float32), levels), source.read(0, 1024), warnings)


def open_pipe(inflow: Inflow) -> SweepLog:
    """Wait for the first sweep, and hand on the others as they arrive."""
    warnings: list[str] = []
    head = inflow.peek(64)
    arrivals = iter(lambda: bytes(inflow.take(1, CHUNK_BYTES)), b"")
    later = _sweeps(_rows(arrivals, warnings), warnings)
    first = _first(later)
    sweeps = itertools.chain([first], later)
    log = _log(first, lambda: sweeps, np.empty((0, len(first.levels)), np.float32), head, warnings)
    log.inflow = inflow
    return log


def _first(sweeps: Iterator[Sweep]) -> Sweep:
    if (first := next(sweeps, None)) is None:
        raise InputError(
            "it has no row of date, time, low, high, step, samples and levels; check that it is such a log"
        )
    return first


def _log(
    first: Sweep, sweeps: Callable[[], Iterator[Sweep]], store: Store, head: bytes, warnings: list[str]
) -> SweepLog:
    low, high = first.plan.bands[0][0], first.plan.bands[-1][1]
    about = {"low_hz": low, "high_hz": high, "step_hz": first.plan.step, "hops": len(first.plan.places)}
    return SweepLog(
        format=format_of(head) or RTL_POWER,
        captures=(Capture(0, first.plan.middle, first.time),),
        metadata=about,
        warnings=warnings,
        store=store,
        keeps_nan=True,
        sweeps=sweeps,
        plan=first.plan,
    )


def _note(warnings: list[str], text: str) -> None:
    if text not in warnings:
        warnings.append(text)


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        lines, _, rest = (rest + chunk).rpartition(b"\n")
        limits.check_limit("characters in a line", len(rest), 10 * MOST_BINS, "sweep with wider bins")
        yield lines
    yield rest


def _rows(chunks: Iterable[bytes], warnings: list[str]) -> Iterator[_Row]:
    for number, lines in enumerate(_whole_lines(chunks)):
        rows = _ROW.findall(lines)
        if len(rows) < len(lines.strip().splitlines()) - (number == 0):
            _note(warnings, "some lines are not rows of sweeps, and were left out")
        yield from (_Row._make((*row, row is rows[-1])) for row in rows)


def _sweeps(rows: Iterator[_Row], warnings: list[str]) -> Iterator[Sweep]:
    """Rows gathered into sweeps. A new hop, or some that stay away, begin a new plan, as when logs are joined."""
    waiting: list[_Row] = []
    while ahead := _two_rounds(waiting, rows):
        unread = iter(ahead)
        misfit = yield from _sweeps_of_plan(_plan(ahead), itertools.chain(unread, rows), warnings)
        waiting = [] if misfit is None else [misfit, *unread]


def _two_rounds(waiting: list[_Row], rows: Iterator[_Row]) -> list[_Row]:
    """`waiting` and more rows, until a hop comes a third time. One round is not enough, since it may lack a row."""
    ahead, seen = list(waiting), Counter(row.hop for row in waiting)
    for row in rows:
        ahead.append(row)
        seen[row.hop] += 1
        if seen[row.hop] > 2:
            break
    return ahead


def _sweeps_of_plan(
    plan: Plan, rows: Iterator[_Row], warnings: list[str]
) -> Generator[Sweep, None, _Row | None]:
    """Yield sweeps for as long as the rows follow `plan`, and return the first row that does not."""
    lowest = next(iter(plan.places))
    taken: dict[bytes, _Row] = {}
    incomplete = deque[set[bytes]](maxlen=_CHANGED_SWEEPS)
    for row in rows:
        is_planned = row.hop in plan.places
        if taken and (row.hop in taken or row.hop == lowest or not is_planned):
            incomplete.append(set(taken))
            yield from _sweep(taken, plan, warnings)
        if not is_planned or (incomplete and incomplete.count(incomplete[0]) == _CHANGED_SWEEPS):
            return row
        taken[row.hop] = row
        if len(taken) == len(plan.places):
            incomplete.clear()
            yield from _sweep(taken, plan, warnings)
    yield from _sweep(taken, plan, warnings)
    return None


def _plan(rows: list[_Row]) -> Plan:
    counts: dict[bytes, int] = {}
    for row in rows:
        counts[row.hop] = max(counts.get(row.hop, 0), row.values.rstrip(b", \r").count(b",") + 1)
    limits.check_limit("bins in a sweep", sum(counts.values()), MOST_BINS, "sweep with wider bins")
    try:
        edges = {hop: [float(number) for number in hop.split(b",")] for hop in counts}
    except ValueError as error:
        raise InputError(f"a row's frequencies are damaged ({error}); delete that row") from error
    centres, places, hops, last = [], {}, [0], -np.inf
    for hop in sorted(counts, key=edges.__getitem__):
        (low, high, step), count = edges[hop], counts[hop]
        if not 0 < step < np.inf or not low < high < np.inf:
            raise InputError(f"a row has no band or no step ({hop.decode().strip()}); delete that row")
        is_repeated = count > round((high - low) / step)
        bins = count - is_repeated
        middle_bin = bins / 2 if is_repeated and bins > 1 else (bins - 1) / 2
        own = (low + high) / 2 + step * (np.arange(bins) - middle_bin)
        first = int(own.searchsorted(last + step / 2))  # cropped hops overlap a little
        centres.append(own[first:])
        places[hop] = count, slice(first, bins), slice(hops[-1], hops[-1] + bins - first)
        hops.append(hops[-1] + bins - first)
        last = max([last, *own[-1:]])
    middle = (min(low for low, _, _ in edges.values()) + max(high for _, high, _ in edges.values())) / 2
    return Plan(np.concatenate(centres), middle, step, np.unique(hops), places)


def _sweep(taken: dict[bytes, _Row], plan: Plan, warnings: list[str]) -> Iterator[Sweep]:
    """The sweep of the rows that were `taken`, if any; they are then cleared."""
    rows = list(taken.values())
    taken.clear()
    if not rows:
        return
    try:
        time = datetime.fromisoformat(f"{rows[0].date.decode()}T{rows[0].time.decode().zfill(8)}")
    except ValueError:
        _note(warnings, "some sweeps have no possible time, and were left out")
        return
    yield Sweep(time, _levels(rows, plan, warnings), plan, rows[-1].is_latest)


def _levels(rows: list[_Row], plan: Plan, warnings: list[str]) -> Array:
    cells = [b"nan"] * len(plan.centres)
    for row in rows:
        count, own, place = plan.places[row.hop]
        values = row.values.rstrip(b", \r").split(b",")
        if len(values) == count:
            cells[place] = values[own]
        else:
            _note(warnings, "some rows are cut short, and were left out")
    try:
        levels = np.fromiter(map(float, cells), float, len(cells))
    except ValueError:  # such as the -1.#J that Windows prints for minus infinity
        levels = np.array([float(cell) if _NUMBER.fullmatch(cell) else np.nan for cell in cells])
    return np.where(np.abs(levels) < _MOST_DB, levels, np.nan).astype(np.float32)
