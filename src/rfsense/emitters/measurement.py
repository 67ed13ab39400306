"""From a set of labelled recordings to a table of features, a few records at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.parallel import single_threaded, worker_count
from rfsense.core.processes import process_map
from rfsense.core.types import Array
from rfsense.emitters.bursts.activity import holds_signal
from rfsense.emitters.bursts.segmentation import (
    DEFAULT_RECORD_LENGTH,
    LONGEST_RECORD,
    Rows,
    Segmentation,
    Span,
    segment,
)
from rfsense.emitters.bursts.tuning import Tuning, read_records
from rfsense.emitters.classify.leaks import describe_silences
from rfsense.emitters.classify.table import Table
from rfsense.emitters.classify.variance_components import column_quantile
from rfsense.emitters.features.base import evenly
from rfsense.emitters.features.columns import column_index
from rfsense.emitters.features.hardware import HardwareExtractor
from rfsense.emitters.features.templates import Preamble
from rfsense.emitters.features.waveforms import SINGLE_CARRIER, merged_waveforms
from rfsense.emitters.recipe import Options, Recipe
from rfsense.emitters.sources import Source, open_data
from rfsense.recordings import Recording

#: A recording's records resemble one another, so more than this many teach nothing new.
MOST_RECORDS = 1000
NO_SIGNAL = "no burst and no steady signal was found in it"
#: So many records are kept, up to this length, to learn the waveforms from and to draw.
_EXAMPLES, _EXAMPLE_SAMPLES = 420, 1 << 15
_BATCH_SAMPLES = 1 << 20
#: Starting processes pays from this many samples of OFDM. Those of other waveforms cost about ten times as much.
_WORTH_PROCESSES, _OTHER_COST = 100_000_000, 10
_LONGEST_REFERENCE = 1 << 20
_BANDWIDTH = column_index("bandwidth")
_KINDS = {"iq": "IQ samples", "real": "real samples", "csi": "CSI", "given": "feature vectors"}


@dataclass(frozen=True)
class Instrument:
    """How recordings are cut and measured. ``extractor`` is fitted, and ``kind`` is that of a `Segmentation`."""

    recipe: Recipe
    kind: str
    tuning: Tuning
    record_length: int
    extractor: Any = None

    @property
    def templates(self) -> Sequence[Preamble]:
        """The learnt templates, which only the hardware features have."""
        return self.extractor.preambles if isinstance(self.extractor, HardwareExtractor) else ()

    def rows(self, recording: Recording) -> Rows:
        """A recording as rows. Feature vectors keep their columns, which samples of one or two would not."""
        if self.recipe.method == "given" and recording.samples is not None:
            if recording.is_iq:
                recording = replace(recording, is_iq=False, coding=None)
            elif recording.is_column:
                recording = replace(recording, store=recording.read(raw=True)[:, None], coding=None)
        return Rows(recording)

    def locate(self, rows: Rows) -> Segmentation:
        """Find a recording's records, or refuse it if it is not of this instrument's kind."""
        ratio = 1.0 if self.kind in ("csi", "given") else self.tuning.oversampling(rows.recording)
        method = self.recipe.method
        fits_csi = self.kind == "csi" and rows.length <= 4096 and rows.recording.dtype.kind == "c"
        segments = segment(rows, "csi" if fits_csi else method, round(self.record_length * ratio))
        if method == "csi" and not fits_csi:
            raise InputError(
                "it is not CSI, which is complex (packets, subcarriers); the model or `method` is for CSI"
            )
        if self.kind and segments.kind != self.kind:
            raise InputError(
                f"it holds {_KINDS[segments.kind]}, but the model or the other recordings hold {_KINDS[self.kind]}; "
                "use recordings of one kind"
            )
        return segments

    def batches(self, rows: Rows, segments: Segmentation) -> Iterator[list[Array]]:
        """The records, about a million samples at a time."""
        batch_of = np.cumsum([_length(span) for span in segments.records]) // _BATCH_SAMPLES
        ends = [*(np.flatnonzero(np.diff(batch_of)) + 1), len(batch_of)]
        for start, stop in zip([0, *ends], ends, strict=False):
            yield read_records(rows, segments, segments.records[start:stop], self.tuning)

    def measure(self, batches: Iterable[list[Array]], spans: Sequence[Span], options: Options) -> Array:
        """The features of all ``spans``, whose records come in ``batches``."""
        workers, progress = worker_count(options.get("jobs")), options.get("progress")
        parts: Iterable[Any] = map(self.extractor.transform, batches)
        if workers > 1 and self.recipe.method == "hardware" and self._work(spans) > _WORTH_PROCESSES:
            parts = process_map(self.extractor.transform, batches, min(workers, 8))
        tables: list[Array] = []
        done = 0
        # A template's matrices are small, so BLAS threads would only wait for one another.
        with single_threaded("blas") if self.templates else nullcontext():
            for part in parts:
                tables.append(np.asarray(part, float))
                done += len(part)
                if tables[-1].shape[1] != tables[0].shape[1]:
                    raise InputError(
                        f"records have {tables[0].shape[1]} and {tables[-1].shape[1]} features; use one set"
                    )
                if progress:
                    progress(done, len(spans))
        return np.concatenate(tables)

    def _work(self, spans: Sequence[Span]) -> int:
        """The samples to measure, each counted by its cost against one of blind OFDM."""
        is_slow = SINGLE_CARRIER in self.extractor.waveforms or self.templates
        return sum(map(_length, spans)) * (_OTHER_COST if is_slow else 1)


@dataclass
class Measurements:
    """A set of recordings, measured. ``examples`` are some of the records, by their row in ``table``.

    ``segments`` says where each recording's records lie, by its name.
    """

    instrument: Instrument
    table: Table
    silence: Table | None = None
    examples: dict[int, Array] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    segments: dict[str, Segmentation] = field(default_factory=dict)


class Widths(NamedTuple):
    """The least, the median and the greatest log bandwidth of some records."""

    least: float
    usual: float
    greatest: float

    @classmethod
    def of(cls, features: Array) -> "Widths":
        """From a table of hardware features."""
        return cls(*(column_quantile(features[:, [_BANDWIDTH]], share).item() for share in (0, 0.5, 1)))

    def are_exceeded(self, features: Array) -> bool:
        """Whether other records are all wider than these mostly are, as noise alone would be."""
        return bool((features[:, _BANDWIDTH] > self.usual + 0.05).all())

    def excess(self, features: Array) -> Array:
        """How far each record's log bandwidth lies outside these."""
        widths = features[:, _BANDWIDTH]
        return np.asarray(np.maximum(self.least - widths, widths - self.greatest))


def shows_no_signal(rows: Rows, segments: Segmentation) -> bool:
    """Whether ready-cut records show no sign of a signal."""
    return not segments.silences and not any(
        holds_signal(rows.read(span)) for span in evenly(segments.records, 16)
    )


def _length(span: Span) -> int:
    return min(span.stop - span.start, LONGEST_RECORD)


def measure_sources(
    sources: Sequence[Source],
    options: Options,
    base: Instrument | None = None,
    most_records: int | None = MOST_RECORDS,
) -> Measurements:
    """Read the recordings twice: to find their records and waveforms, then to measure every record.

    With ``base``, they are measured as that instrument measures, so that its features stay comparable.
    """
    first = _FirstPass(sources, options, base, most_records)
    with single_threaded("blas"):
        instrument = _fitted(first.instrument, first.examples, first.found, options)
    spans = [span for _, segments in first.found for span in segments.records]
    batches = (
        batch
        for source, segments in first.found
        for batch in instrument.batches(instrument.rows(source.open(options)), segments)
    )
    table = Table.of(
        instrument.measure(batches, spans, options),
        [(source, len(segments.records)) for source, segments in first.found],
    )
    if instrument.recipe.method == "hardware":
        table = first.without_noise(table, options)
    quiet = [(source, rows) for source, rows in first.silences if len(rows)]
    silence = None
    if quiet:
        silence = Table.of(np.vstack([rows for _, rows in quiet]), [(s, len(rows)) for s, rows in quiet])
    places = {source.name: segments for source, segments in first.found}
    return Measurements(instrument, table, silence, first.examples, first.warnings, first.paths, places)


class _FirstPass:
    """The first pass. A recording that cannot be used is left out with a warning, if others stand in for it."""

    def __init__(
        self, sources: Sequence[Source], options: Options, base: Instrument | None, most_records: int | None
    ) -> None:
        self._most_records = most_records
        self.found: list[tuple[Source, Segmentation]] = []
        self.silences: list[tuple[Source, Array]] = []
        self.examples: dict[int, Array] = {}
        self.warnings: list[str] = []
        self.paths: list[Path] = []
        self._faults: dict[str, str] = {}
        self._rows = 0
        recipe = base.recipe if base else Recipe.of(options)
        length = options.get("record_length")
        if length is not None and not 128 <= length <= LONGEST_RECORD:
            raise InputError(
                f"`record_length` must lie between 128 and {LONGEST_RECORD:,} samples, not {length}"
            )
        tunings = {source.name: tuning for source in sources if (tuning := self._tuning(source, options))}
        self.instrument = base or Instrument(
            recipe,
            "csi" if recipe.method == "csi" else "",
            Tuning.shared(list(tunings.values())),
            length or DEFAULT_RECORD_LENGTH,
        )
        sampled = {source.name for source in evenly(sources, _EXAMPLES)}
        for source in sources:
            if source.name in tunings:
                self._add(source, options, max(_EXAMPLES // len(sources), 1) * (source.name in sampled))
        if lost := set(self._faults) - {source.transmitter for source, _ in self.found}:
            whose = f" of {min(lost)}" if min(lost) else ""
            raise InputError(f"{self._faults[min(lost)]}; that leaves no recording{whose}")

    def without_noise(self, table: Table, options: Options) -> Table:
        """Leave out ready-cut recordings that are only noise, unless a transmitter has no others."""
        widths = Widths.of(table.features)
        noise = [
            source
            for source, segments in self.found
            if widths.are_exceeded(table.features[table.recordings == source.name])
            and shows_no_signal(Rows(source.open(options)), segments)
        ]
        is_kept = ~np.isin(table.recordings, [source.name for source in noise])
        is_kept |= ~np.isin(table.labels, table.labels[is_kept])
        for source in noise:
            if not is_kept[table.recordings == source.name].any():
                self._leave_out(source, NO_SIGNAL)
                self.found = [pair for pair in self.found if pair[0] is not source]
        new_row = np.cumsum(is_kept) - 1
        self.examples = {int(new_row[row]): record for row, record in self.examples.items() if is_kept[row]}
        return table[is_kept]

    def _leave_out(self, source: Source, cause: str) -> None:
        fault = cause if Path(source.name).name in cause else f"{source.name}: {cause}"
        self._faults.setdefault(source.transmitter, fault)
        self.warnings.append(f"left out {fault}")

    def _tuning(self, source: Source, options: Options) -> Tuning | None:
        try:
            recording = source.open(options)
        except InputError as error:
            self._leave_out(source, str(error))
            return None
        self.paths += recording.paths
        return Tuning.of(recording)

    def _add(self, source: Source, options: Options, examples: int) -> None:
        try:
            rows = self.instrument.rows(source.open(options))
            segments = self.instrument.locate(rows)
            segments.records = evenly(segments.records, self._most_records or len(segments.records))
            picked = evenly(range(len(segments.records)), max(examples, 1))
            records = read_records(
                rows, segments, [segments.records[i] for i in picked], self.instrument.tuning
            )
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from error
        if not records:
            self._leave_out(source, NO_SIGNAL)
            return
        if examples or not self.examples:
            self.examples |= {
                self._rows + i: r[:_EXAMPLE_SAMPLES].copy() for i, r in zip(picked, records, strict=True)
            }
        remarks = [] if segments.kind in ("csi", "given") else self.instrument.tuning.remarks(rows.recording)
        self.warnings += [f"{source.name}: {remark}" for remark in (*rows.recording.warnings, *remarks)]
        self.instrument = replace(self.instrument, kind=segments.kind)
        self.found.append((source, segments))
        self.silences.append((source, describe_silences(rows, segments.silences)))
        self._rows += len(segments.records)


def _fitted(
    instrument: Instrument,
    examples: dict[int, Array],
    found: Sequence[tuple[Source, Segmentation]],
    options: Options,
) -> Instrument:
    """Give the instrument its extractor. One that has it already only learns of new waveforms."""
    recipe, old, records = instrument.recipe, instrument.extractor, list(examples.values())
    if instrument.kind == "csi" and recipe.method == "hardware":
        recipe = replace(recipe, method="csi")
    if recipe.method != "hardware":
        extractor = recipe.make_extractor(options.get("features")).fit(records) if old is None else old
    elif old is None:
        recordings = np.repeat(range(len(found)), [len(segments.records) for _, segments in found])
        told = _waveform(options.get("waveform"), instrument.tuning)
        extractor = HardwareExtractor.learn(records, recordings[list(examples)], **told)
    else:  # the model's own records cannot be measured against new templates
        new = HardwareExtractor.learn(records, waveform=old.waveform, with_templates=False)
        extractor = replace(old, waveforms=merged_waveforms(old.waveforms, new.waveforms))
    return replace(instrument, recipe=recipe, extractor=extractor)


def _waveform(given: Any, tuning: Tuning) -> dict[str, Any]:
    """The option ``waveform`` as a keyword of `HardwareExtractor.learn`: a name, or the ideal samples."""
    is_name = isinstance(given, str) and (given == SINGLE_CARRIER or given.startswith("ofdm"))
    if given is None or (is_name and not Path(given).is_file()):
        return {"waveform": given}
    recording = open_data(given, {})
    if recording.ndim != 1 or recording.samples is None or recording.samples > _LONGEST_REFERENCE:
        raise InputError(
            f"{recording.source}: the known waveform must be one run of at most {_LONGEST_REFERENCE:,} samples"
        )
    if recording.sample_rate and tuning.sample_rate not in (None, recording.sample_rate):
        raise InputError(
            f"{recording.source}: give the known waveform at a sample rate of {tuning.sample_rate:,.0f}"
        )
    return {"reference": recording.read()}
