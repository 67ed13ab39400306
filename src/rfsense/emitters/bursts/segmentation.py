"""Where a recording's records are: its bursts, its rows, or equal cuts of a signal that fills it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.emitters.bursts.activity import holds_signal, looks_like_csi, loud_part
from rfsense.emitters.features.band import find_band
from rfsense.emitters.features.base import SHORTEST_RECORD, at_least, evenly, unit_power
from rfsense.recordings.recording import Recording

DEFAULT_RECORD_LENGTH = 5000
#: Of a longer burst or row, only this many samples are measured.
LONGEST_RECORD = 1 << 17
SHORTEST_SILENCE = 256
#: Longer rows are never taken for CSI.
LONGEST_CSI = 1024
_ROW_BLOCK_SAMPLES = 1 << 21
#: The scanner sets its time scales by the rate; without one, they are those of this rate.
_NOMINAL_RATE = 1e6


@dataclass(frozen=True, slots=True)
class Span:
    """Samples ``start`` to ``stop`` of ``row``. Bands are in cycles per sample.

    ``others`` are the bands of what else is on meanwhile, to be filtered out.
    """

    row: int
    start: int
    stop: int
    band: tuple[float, float] | None = None
    others: tuple[tuple[float, float], ...] = ()
    snr_db: float = np.inf


@dataclass
class Segmentation:
    """``kind`` is ``iq``, ``real``, ``csi`` or ``given``. ``offset`` is the receiver's DC, seen in silence."""

    kind: str
    records: list[Span] = field(default_factory=list)
    silences: list[Span] = field(default_factory=list)
    offset: complex = 0


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a burst, record or CSI packet lies.

    Attributes:
        row: Counts along an array's leading axes, and is None without them.
        start: The first sample, and ``count`` how many there are; ``start_s`` and ``end_s`` given a sample rate.
        low_hz: With ``high_hz``, its band from the centre frequency, if the scanner found it.
    """

    row: int | None
    start: int
    count: int
    start_s: float | None
    end_s: float | None
    low_hz: float | None
    high_hz: float | None


def place_of(span: Span, recording: Recording, kind: str) -> Place:
    """A span in the user's units."""
    rate = recording.sample_rate if kind in ("iq", "real") else None
    return Place(
        row=span.row if recording.ndim > 1 else None,
        start=span.start,
        count=span.stop - span.start,
        start_s=span.start / rate if rate else None,
        end_s=span.stop / rate if rate else None,
        low_hz=span.band[0] * rate if rate and span.band else None,
        high_hz=span.band[1] * rate if rate and span.band else None,
    )


class Rows:
    """A recording as rows, whatever its leading axes. Short rows are read many at a time."""

    def __init__(self, recording: Recording) -> None:
        if recording.samples is None:
            raise InputError("raw samples from a pipe cannot be read twice; save them to a file first")
        self.recording, self.count, self.length = (
            recording,
            math.prod(recording.shape[:-1]),
            recording.samples,
        )
        self._first, self._block = 0, np.empty((0, 0))

    def read(self, span: Span) -> Array:
        """The samples of ``span``, up to `LONGEST_RECORD` of them."""
        stop, shape = min(span.stop, span.start + LONGEST_RECORD), self.recording.shape
        place = [int(index) for index in np.unravel_index(span.row, shape[:-1])] if len(shape) > 1 else []
        if not place or self.length > LONGEST_RECORD:
            return self.recording[(*place, slice(span.start, stop))]
        if not 0 <= span.row - self._first < len(self._block):
            rows = slice(place[-1], place[-1] + _ROW_BLOCK_SAMPLES // self.length)
            self._first, self._block = span.row, self.recording[(*place[:-1], rows)]
        return self._block[span.row - self._first, span.start : stop].copy()


def segment(rows: Rows, method: str, record_length: int) -> Segmentation:
    """Find the records and the silence. No record is found where there is only noise."""
    whole = [Span(row, 0, rows.length) for row in range(rows.count)]
    is_table = rows.recording.ndim > 1
    if method in ("given", "csi"):
        return Segmentation(method, whole)
    if rows.recording.ndim == 2 and rows.count > max(rows.length, 256) and _runs_down_columns(rows.recording):
        raise InputError(
            f"in this array of {rows.count:,} × {rows.length:,}, time runs down the columns; "
            "transpose it, so that each row is a record"
        )
    if (
        is_table
        and rows.length <= LONGEST_CSI
        and looks_like_csi(np.array([rows.read(span) for span in whole[:64]]))
    ):
        return Segmentation("csi", [span for span in whole if rows.read(span).any()])
    if rows.length < SHORTEST_RECORD:
        raise InputError(
            f"records of {rows.length} samples are too short; give at least {SHORTEST_RECORD} along the last axis"
        )
    segments = Segmentation("iq" if rows.recording.dtype.kind == "c" else "real")
    longest_ready_cut = LONGEST_RECORD if rows.count > 1 else min(record_length, DEFAULT_RECORD_LENGTH)
    if rows.length <= longest_ready_cut:
        _add_ready_cut(segments, rows, whole)
    else:
        for row in whole:
            _add_capture(segments, rows, row, record_length)
    if segments.silences:
        quiet = [rows.read(span) for span in evenly(segments.silences, 32)]
        segments.offset = complex(np.mean(np.concatenate(quiet), dtype=complex))
    return segments


def _runs_down_columns(recording: Recording) -> bool:
    """Whether neighbouring samples are alike within the columns, and not within the rows."""
    corner = recording[:4096, :64].astype(complex)
    corner = corner - corner.mean(axis=0)
    down, across = (abs(np.vdot(lines[:-1], lines[1:])) for lines in (corner, corner.T))
    return bool(down > max(4 * across, (0.03 + 5 / corner.size**0.5) * np.vdot(corner, corner).real))


def _add_capture(segments: Segmentation, rows: Rows, row: Span, record_length: int) -> None:
    """Add the scanner's bursts, or else equal cuts of a signal that fills the capture."""
    bursts = _scan(rows, row)
    if bursts and not _is_filled(rows, row, bursts):
        segments.records += bursts
        segments.silences += _gaps(row, bursts)
    elif holds_signal(rows.read(row)):
        starts = range(0, max(rows.length - record_length, 0) + 1, record_length)
        cuts = (Span(row.row, start, min(start + record_length, rows.length)) for start in starts)
        segments.records += [cut for cut in cuts if rows.read(cut).any()]


def _is_filled(rows: Rows, row: Span, bursts: Sequence[Span]) -> bool:
    """Whether the scanner's events are only the wavering of a signal that fills the capture.

    They are if the gaps hold a signal too, in the band of most events, and the events add little to its power.
    Where the gaps are too short to tell, they are if they are faint.
    """
    gaps = [rows.read(gap)[:16384] for gap in evenly(_gaps(row, bursts), 16)]
    if sum(map(len, gaps)) < min(4096, rows.length / 4):
        return bool(np.median([burst.snr_db for burst in bursts]) < 6) and holds_signal(rows.read(row))
    off = np.concatenate(gaps)
    on = np.concatenate([rows.read(burst)[:16384] for burst in evenly(bursts, 16)])
    if on.astype(complex).var() > 2 * off.astype(complex).var() or not holds_signal(off):
        return False
    filler = find_band(unit_power(off - off.mean()))
    low, high = filler.low - filler.width / 8, filler.high + filler.width / 8
    return sum(b.band[0] < high and b.band[1] > low for b in bursts if b.band) >= len(bursts) / 2


def _scan(rows: Rows, row: Span) -> list[Span]:
    """The scanner's events that are long enough to measure."""
    from rfsense.spectrum import scan

    recording, rate = rows.recording, rows.recording.sample_rate or _NOMINAL_RATE
    place = np.unravel_index(row.row, recording.shape[:-1]) if recording.ndim > 1 else ()
    try:
        found = scan(recording[(*map(int, place), slice(None))] if place else recording, rate, jobs=1)
    except InputError:  # too short to learn the noise from
        return []

    def span(event: Any) -> Span:
        stop = min(round(event.end_s * rate), rows.length)
        return Span(
            row.row,
            round(event.start_s * rate),
            stop,
            (event.low_hz / rate, event.high_hz / rate),
            snr_db=np.inf if event.snr_db is None else event.snr_db,
        )

    # A survey's extract says where its one burst lies.
    low, high = recording.metadata.get("burst_low_hz", -rate), recording.metadata.get("burst_high_hz", rate)
    events = [event for event in found.detections if event.high_hz >= low and event.low_hz <= high]
    events = [event for event in events if (event.end_s - event.start_s) * rate >= SHORTEST_RECORD]
    bursts = sorted(map(span, events), key=lambda burst: burst.start)
    return _with_others(bursts, [span(event) for event in found.carriers])


def _with_others(bursts: Sequence[Span], carriers: Sequence[Span]) -> list[Span]:
    """Note for each burst what overlaps it in time but lies clear of it in frequency."""
    marked, ongoing = [], list(carriers)
    for index, burst in enumerate(bursts):
        ongoing = [other for other in ongoing if other.stop > burst.start]
        later = [other for other in bursts[index + 1 : index + 17] if other.start < burst.stop]
        assert burst.band
        low, high = burst.band
        bands = []
        for other_low, other_high in (other.band for other in ongoing + later if other.band):
            # The skirts of a loud neighbour reach far, so some of the room between goes with it.
            if (room := max(other_low - high, low - other_high)) > (high - low) / 8:
                bands.append((other_low - room / 4, other_high + room / 4))
        marked.append(replace(burst, others=tuple(bands)))
        ongoing.append(burst)
    return marked


def _gaps(row: Span, bursts: Sequence[Span]) -> Iterator[Span]:
    """What lies between the bursts, less a margin for their tails."""
    quiet_from = row.start
    for start, stop in [*((burst.start, burst.stop) for burst in bursts), (row.stop, row.stop)]:
        margin = max((start - quiet_from) // 8, SHORTEST_SILENCE // 2)
        if start - quiet_from - 2 * margin >= SHORTEST_SILENCE:
            yield Span(row.row, quiet_from + margin, start - margin)
        quiet_from = max(quiet_from, stop)


def _add_ready_cut(segments: Segmentation, rows: Rows, spans: Sequence[Span]) -> None:
    """Add records that the user has cut, less the silence at their ends, such as comes before a trigger."""
    for span in spans:
        samples = rows.read(span)
        if not samples.any():
            continue
        if not samples[-SHORTEST_RECORD:].any():  # rows of unequal bursts are padded
            samples = at_least(np.trim_zeros(samples, "b"), SHORTEST_RECORD)
            span = replace(span, stop=span.start + len(samples))
        first, last = loud_part(samples)
        stop = span.stop if last == len(samples) else span.start + last
        segments.records.append(replace(span, start=span.start + first, stop=stop))
        if max(first, len(samples) - last) > len(samples) // 16:
            segments.silences += _gaps(replace(span, stop=span.start + len(samples)), segments.records[-1:])
