"""Grouping unlabelled bursts into likely devices, and writing folders that `enroll` takes."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from rfsense.core.errors import InputError
from rfsense.core.files import OutputKind, check_output, write_text
from rfsense.core.records import detail
from rfsense.core.result import Result
from rfsense.core.tables import Table
from rfsense.core.types import Array, PathLike, Progress
from rfsense.emitters.bursts.activity import looks_like_csi
from rfsense.emitters.bursts.segmentation import LONGEST_CSI, Place, place_of
from rfsense.emitters.bursts.tuning import read_records
from rfsense.emitters.classify.clustering import group_bursts
from rfsense.emitters.features.base import at_least, evenly
from rfsense.emitters.features.columns import column_index, columns_of, independent
from rfsense.emitters.features.hardware import HardwareExtractor
from rfsense.emitters.features.waveforms import SINGLE_CARRIER
from rfsense.emitters.measurement import Measurements, measure_sources
from rfsense.emitters.recipe import Options
from rfsense.emitters.sources import Source
from rfsense.learning import recordings_under
from rfsense.recordings import Recording, RecordingLike, input_paths, write_recording
from rfsense.recordings.folders import files_under

#: Fewer bursts than this may be failed estimates, and make no device.
_FEWEST_BURSTS = 3
_SURE = 0.95
_MOST_RECORDINGS, _LISTED_FILES = 2000, 3
#: The halves of a burst should agree on the carrier within this many cycles per sample, in most of so many bursts.
_HALVES_AGREE, _HALVED_BURSTS = 2e-4, 16
_UNMEASURED = (
    "some bursts are unassigned, since their carrier cannot be measured or too few resemble them; "
    "they need a higher SNR, or a part that repeats, such as a preamble"
)
_DRIFT_UNSEEN = (
    "no device was found in two files, so drift was assumed, not measured; "
    "a transmitter whose carrier wanders between files is counted once for each, so there may be fewer devices"
)
#: Lists what was written to the output folder, so that a later run knows what it may replace.
_INDEX = "discovery.json"


@dataclass(frozen=True, kw_only=True)
class FoundBurst(Place):
    """A burst, and the file that holds it."""

    source: str


@dataclass(frozen=True, kw_only=True)
class Device:
    """Bursts that seem to come from one transmitter.

    Attributes:
        name: ``device1`` has the most bursts. It is also the name of its folder.
        nearest: The device that is likeliest to be the same transmitter; None if there is no other.
        confidence: The model's probability that the two are different transmitters.
        recordings: How many files hold its bursts.
    """

    name: str
    nearest: str | None
    confidence: float | None
    recordings: int
    bursts: Sequence[FoundBurst]


@dataclass(frozen=True, kw_only=True)
class Discovery(Result):
    """The ``devices`` in some ``sources``, and the bursts that are ``unassigned`` since too few resemble
    them or their carrier cannot be measured.

    ``labels`` has, for each burst in the order of the files, the index of its device, or −1.
    """

    sources: Sequence[str]
    output: str | None
    devices: Sequence[Device]
    unassigned: Sequence[FoundBurst]
    labels: Array = detail()
    measurements: Measurements = detail()

    def _answer(self) -> str:
        count = len(self.devices)
        answer = f"{count} device{'s' * (count != 1)} among {len(self.labels):,} bursts"
        return answer + (f" ({len(self.unassigned):,} unassigned)" if self.unassigned else "")

    def display_tables(self, most: int) -> list[Table]:
        """The first ``most`` devices, with their files and how sure the split from the nearest one is."""
        rows = [(d.name, len(d.bursts), d.nearest, d.confidence, _files(d)) for d in self.devices[:most]]
        header = ["device", "bursts", "nearest", "confidence", "files"]
        return [Table("Devices", header, rows, len(self.devices))] * bool(rows)


def discover(
    recordings: RecordingLike | Sequence[RecordingLike],
    sample_rate: float | None = None,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    record_length: int | None = None,
    format: str | None = None,
    var: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Discovery:
    """Group bursts into likely devices by the flaws of their hardware, with no labels.

    Two groups are merged while the odds favour one transmitter over two, given each feature's noise, its drift
    between recordings and its spread between transmitters.

    Args:
        recordings: A recording or a list of them: paths, folders, what `rfsense.open` returns, or arrays of
            ``(samples,)`` or ``(records, samples)``. Each may hold several devices.
        sample_rate: Samples per second; by default, what the files say.
        output: A new folder, which gets a folder of bursts for each device, as `enroll` takes. None by default.
        overwrite: Write there even if it holds other files than an earlier discovery's. False by default.
        record_length: Samples in each record cut from a signal that fills its file; 5,000 by default.
        format: The files' format, as for `rfsense.open`; by default they tell.
        var: The array to read from files that hold several; by default the obvious one.
        jobs: Workers for many bursts; every core by default.
        progress: Called with the bursts done and the total. None by default.

    Returns:
        The devices, each with its bursts and with how sure its split from the nearest other device is.

    >>> from rfsense.emitters import simulate
    >>> captures = simulate(transmitters=3, recordings=2, records=6).samples.reshape(6, 6, -1)
    >>> [len(device.bursts) for device in discover(list(captures)).devices]
    [12, 12, 12]
    """
    sources = _sources(recordings, bool(format))
    options = Options(
        sample_rate=sample_rate,
        record_length=record_length,
        format=format,
        var=var,
        jobs=jobs,
        progress=progress,
    )
    earlier = [] if output is None else _check_folder(Path(output), sources, overwrite)
    measured = measure_sources(sources, options, most_records=None)
    if measured.instrument.kind == "csi":
        raise InputError(
            "CSI changes from place to place as much as from device to device, so it cannot be grouped "
            "without labels; give IQ samples, or enroll labelled recordings"
        )
    sources = [source for source in sources if source.name in measured.segments]
    bursts = [burst for source in sources for burst in _bursts_of(source, measured, options)]
    features, recording = (
        measured.table.features,
        np.unique(measured.table.recordings, return_inverse=True)[1],
    )
    grouping = group_bursts(independent(features), columns_of(features), recording)
    sizes = np.bincount(grouping.device)
    order = [group for group in np.argsort(-sizes, kind="stable").tolist() if sizes[group] >= _FEWEST_BURSTS]
    unsteady = [group for group in order if not _is_steady(measured, grouping.device, group, order)]
    order = [group for group in order if group not in unsteady]
    index_of = np.full(len(sizes), -1)
    index_of[order] = range(len(order))
    labels, log_odds = index_of[grouping.device], grouping.log_odds[np.ix_(order, order)]
    devices = [
        _device(index, odds, [bursts[row] for row in np.flatnonzero(labels == index)])
        for index, odds in enumerate(log_odds)
    ]
    if output is not None:
        _write_folders(Path(output), earlier, sources, measured, labels, options)
    warnings = [_UNMEASURED] if unsteady or np.mean(labels < 0) > 0.5 else []
    warnings += _doubts(devices)
    if len(sources) > 1 and {device.recordings for device in devices} == {1}:
        warnings.append(_DRIFT_UNSEEN)
    return Discovery(
        sources=[source.name for source in sources],
        output=None if output is None else os.fspath(output),
        devices=devices,
        unassigned=[bursts[row] for row in np.flatnonzero(labels < 0)],
        labels=labels,
        measurements=measured,
        warnings=(*warnings, *measured.warnings),
    )


def _bursts_of(source: Source, measured: Measurements, options: Options) -> list[FoundBurst]:
    recording, kind = source.open(options), measured.instrument.kind
    spans = measured.segments[source.name].records
    return [FoundBurst(source=source.name, **vars(place_of(span, recording, kind))) for span in spans]


def _sources(recordings: RecordingLike | Sequence[RecordingLike], any_name: bool) -> list[Source]:
    """Each recording once, under its path or else its number."""
    named: dict[object, Source] = {}
    for number, item in enumerate(recordings if isinstance(recordings, list | tuple) else [recordings], 1):
        if isinstance(item, str | os.PathLike):
            for path in recordings_under(item, any_name) if Path(item).is_dir() else [item]:
                parts = frozenset(part.resolve() for part in input_paths(path))
                named.setdefault(parts or path, Source("", os.fspath(path), path))
        else:
            name = item.source if isinstance(item, Recording) and item.paths else f"recording {number}"
            named.setdefault(name, Source("", name, item))
    if not 0 < len(named) <= _MOST_RECORDINGS:
        raise InputError(f"there are {len(named):,} recordings; give from 1 to {_MOST_RECORDINGS:,}")
    return list(named.values())


def _is_steady(measured: Measurements, device: Array, group: int, groups: Sequence[int]) -> bool:
    """Whether both halves of a group's bursts show its carrier, if that comes from the blind single-carrier method.

    On a waveform that it does not understand, that method's errors would pass for devices. They are as large as
    the distance between those, and change from one half to the other.
    """
    features, carrier = measured.table.features, column_index("carrier_offset")
    is_blind = np.isfinite(features[:, carrier]) & (features[:, column_index("fft_size")] == 0)
    rows = evenly(
        (row for row in measured.examples if is_blind[row] and device[row] == group), _HALVED_BURSTS
    )
    if not rows or is_blind[device == group].mean() < 0.5:
        return True
    own = np.median(features[is_blind & (device == group), carrier])
    others = [features[is_blind & (device == other), carrier] for other in groups if other != group]
    apart = min((abs(np.median(offsets) - own) for offsets in others if len(offsets)), default=0)
    halves = [half for row in rows for half in np.array_split(measured.examples[row], 2)]
    found = HardwareExtractor([SINGLE_CARRIER]).transform(halves)[:, carrier]
    agreeing = np.count_nonzero(abs(found - own) < max(_HALVES_AGREE, apart / 4))
    # One more is asked for, since a few bursts that were grouped for being alike agree more easily.
    return bool(agreeing >= 0.75 * (len(found) + 1))


def _name(index: int) -> str:
    return f"device{index + 1}"


def _device(index: int, log_odds: Array, bursts: Sequence[FoundBurst]) -> Device:
    is_alone = len(log_odds) == 1
    return Device(
        name=_name(index),
        nearest=None if is_alone else _name(int(log_odds.argmin())),
        confidence=None if is_alone else float(special.expit(log_odds.min())),
        recordings=len({burst.source for burst in bursts}),
        bursts=bursts,
    )


def _files(device: Device) -> str:
    sources = list(dict.fromkeys(burst.source for burst in device.bursts))
    rest = len(sources) - _LISTED_FILES
    return ", ".join(sources[:_LISTED_FILES]) + f" and {rest:,} more" * (rest > 0)


def _doubts(devices: Iterable[Device]) -> list[str]:
    pairs = {tuple(sorted((d.name, d.nearest))) for d in devices if d.nearest and (d.confidence or 0) < _SURE}
    return [f"{first} and {second} may be one transmitter" for first, second in sorted(pairs)]


def _check_folder(folder: Path, sources: Sequence[Source], overwrite: bool) -> list[Path]:
    """Refuse a folder that holds an input, or anything but an earlier discovery; return that one's files."""
    check_output(folder / _INDEX)
    try:
        listed = {_INDEX, *json.loads((folder / _INDEX).read_text("utf-8"))["rfsense_discovery"]}
    except (OSError, ValueError, KeyError, TypeError):
        listed = set()
    kind = OutputKind(
        "part of an earlier discovery", lambda path: path.relative_to(folder).as_posix() in listed
    )
    inputs = [path for source in sources for path in source.paths]
    files = files_under(folder)
    for file in files:
        check_output(file, inputs, kind, overwrite)
    return [file for file in files if kind.includes(file)]


def _write_folders(
    folder: Path,
    earlier: Sequence[Path],
    sources: Sequence[Source],
    measured: Measurements,
    labels: Array,
    options: Options,
) -> None:
    """Write each device's bursts of each recording as the rows of one file, padded with zeros to one length."""
    for file in earlier:
        file.unlink()
        if file.parent != folder and not any(file.parent.iterdir()):
            file.parent.rmdir()
    instrument, written = measured.instrument, []
    try:
        for number, source in enumerate(sources, 1):
            rows, segments = instrument.rows(source.open(options)), measured.segments[source.name]
            own = labels[measured.table.recordings == source.name]
            stem = Path(source.name).name.partition(".")[0] if source.paths else "recording"
            for index in np.unique(own[own >= 0]):
                spans = [segments.records[row] for row in np.flatnonzero(own == index)]
                records = read_records(rows, segments, spans, instrument.tuning)
                longest = max(map(len, records))
                array = np.array([at_least(record, longest) for record in records], rows.recording.dtype)
                if looks_like_csi(array):
                    array = np.pad(array, ((0, 0), (0, LONGEST_CSI)))
                name = f"{_name(index)}/{number}-{stem}.npz"
                write_recording(folder / name, array, **vars(instrument.tuning))
                written.append(name)
    finally:
        write_text(folder / _INDEX, json.dumps({"rfsense_discovery": written}, indent=1) + "\n")
