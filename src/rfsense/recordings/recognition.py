"""Which format a file has: by its contents, by the caller's word and by its extension, in that order."""

from __future__ import annotations

from pathlib import Path

from rfsense.core.errors import InputError
from rfsense.recordings import archives, identify
from rfsense.recordings.formats import csi_logs, iq_tar, raw, sdriq, sigmf, sweep_logs, xethru
from rfsense.recordings.names import format_of_name, may_be_iq
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import Source

#: Raw samples are judged by this many windows.
_SAMPLED_WINDOWS = 16
#: The first bytes need not show these formats, so their readers are left to say what is wrong.
_SELF_CHECKING = ("csv", "mat", "hdf5", sdriq.FORMAT, csi_logs.ESP32)


def format_of(source: Source, given: str | None, named: str | None) -> str:
    """The format to read. One that is `given` must agree with the contents, which beat the `named` one."""
    evident = _evident_format(source, given, named)
    identify.check_agreement(given, evident)
    chosen = evident or given or named
    if chosen is None:
        raise _unknown_format(source)
    if evident is None and chosen not in (*raw.DTYPES, *_SELF_CHECKING):
        raise InputError(f"it does not start as {chosen} files do; if it is raw samples, give `format`")
    return chosen


def named_format(source: Source, given: str | None) -> str | None:
    """The format that the extension stands for, unless it could stand for another."""
    named = format_of_name(source.path)
    if source.path.suffix.lower() == ".data" and named not in _likely_raw_formats(source):
        return None  # not only rtl_433 uses it
    if given is None and named in raw.REAL and may_be_iq(source.path):
        raise InputError(
            f"the extension says real samples but the name suggests I/Q; give `format` c{named} for I/Q, or {named}"
        )
    return named


def header_format(head: bytes) -> str | None:
    """The format whose signature or checksum the first bytes of a file have."""
    return identify.container_format(head) or (sdriq.FORMAT if sdriq.has_header(head) else None)


def _evident_format(source: Source, given: str | None, named: str | None) -> str | None:
    head = source.read(0, identify.HEAD_BYTES)
    if stated := header_format(head):
        return _archive_format(source, stated) if stated in ("sigmf", "npz") else stated
    if named not in raw.DTYPES and given not in raw.DTYPES:
        if log := csi_logs.format_of(source):
            return log
        if xethru.record_type(source):
            return xethru.FORMAT
    if given != "csv":
        if tool := sweep_logs.format_of(head):
            return given if given in sweep_logs.FORMATS else tool
        sweep_logs.check_not_resaved(head)
    if named in (None, "csv", *raw.DTYPES) and identify.is_text(head):
        return "csv"
    return None


def _archive_format(source: Source, usual: str) -> str:
    """What a tar or zip archive holds, by the names of its members."""
    suffixes = {Path(name).suffix.lower() for name in archives.members(source)}
    if sigmf.META in suffixes:
        return "sigmf"
    return iq_tar.FORMAT if ".xml" in suffixes and archives.is_tar(source) else usual


def _likely_raw_formats(source: Source) -> set[str]:
    return set(identify.raw_verdicts(source.read(0, _SAMPLED_WINDOWS * identify.WINDOW_BYTES)))


def _unknown_format(source: Source) -> InputError:
    likely = sorted(_likely_raw_formats(source))
    hint = ""
    if len(likely) == 1:
        hint = (
            f" (the samples look like {likely[0]} if they are I and Q, or {likely[0][1:]} if they are real)"
        )
    elif source.path.suffix.lower() == ".data":
        hint = " (rtl_433's .data is cu8)"
    return InputError(
        f"neither name nor contents tell the format; give `format` {', '.join(raw.DTYPES)} or csv{hint}, "
        "or for a radar's capture its `config`"
    )


def check_samples(recording: Recording, stated: str | None, given: str | None, origin: str) -> None:
    """Refuse samples that do not look like their format, unless the option confirms what `origin` has `stated`."""
    format = raw.format_of(recording.store.dtype, recording.is_iq)
    if format is None or given == format == stated:
        return
    count = identify.WINDOW_BYTES // ((1 + recording.is_iq) * recording.store.dtype.itemsize)
    step = max(count, recording.shape[-1] // _SAMPLED_WINDOWS // 8 * 8)  # in step with the widest format
    starts = range(0, recording.shape[-1], step)[:_SAMPLED_WINDOWS]
    first_channel = (slice(1),) * (recording.ndim - 1)
    pair = (slice(None),) * recording.is_iq
    keys = ((*first_channel, slice(start, start + count), *pair) for start in starts)
    data = b"".join(recording.store[key].tobytes() for key in keys)
    identify.check_raw_format(data, format, "`format`" if given == format else origin)
