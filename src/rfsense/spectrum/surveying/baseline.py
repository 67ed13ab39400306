"""A stored list of the signals that are usual at a place."""

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from rfsense.core.errors import InputError, naming
from rfsense.core.files import marked_kind, write_text
from rfsense.core.result import to_json
from rfsense.core.types import PathLike
from rfsense.spectrum.surveying.likeness import Keying, Kind, same_kind
from rfsense.spectrum.surveying.result import Signal, SurveyResult

FORMAT, FORMAT_VERSION = "rfsense-baseline", 1
#: What a baseline may replace.
BASELINE = marked_kind("an earlier baseline", f'"format": "{FORMAT}"')


def save_baseline(
    result: SurveyResult, path: PathLike, inputs: Iterable[PathLike] = (), overwrite: bool = False
) -> None:
    """Keep a survey's signals, with those of the baseline that it was compared with, for later surveys.

    Args:
        result: The survey.
        path: The JSON file. It may replace an earlier baseline.
        inputs: Files that it must never replace; none by default.
        overwrite: Let it replace a file of another kind; False by default.
    """
    known, tuning = list(result.known), result.center_frequency or 0
    for signal in result.signals:
        own = _kinds(signal, tuning)
        known += own if signal.new is not False else [kind for kind in own[1:] if is_new(kind, result.known)]
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "on_air": result.center_frequency is not None,
        "signals": [_as_entry(kind) for kind in known],
    }
    write_text(path, to_json(document, indent=1) + "\n", inputs, BASELINE, overwrite)


def load_baseline(path: PathLike) -> tuple[tuple[Kind, ...], bool]:
    """A baseline's signals, and whether their bands are frequencies on the air."""
    with naming(path):
        if Path(path).stat() and not BASELINE.includes(Path(path)):
            raise InputError("this is not a baseline; give `baseline` a file that a survey has saved")
        try:
            document = json.loads(Path(path).read_bytes())
            is_newer = document["format_version"] > FORMAT_VERSION
            signals = () if is_newer else tuple(map(_from_entry, document["signals"]))
            on_air = is_newer or bool(document["on_air"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError("this baseline is damaged; save it again from its recordings") from error
        if is_newer:
            raise InputError("this baseline is from a later release; upgrade rfsense to read it")
    return signals, on_air


def is_new(kind: Kind, known: Sequence[Kind]) -> bool:
    """Whether no known signal has its band and, as far as both are known, its keying."""
    reach = kind.reach
    return not any(abs(other.centre - kind.centre) <= reach and same_kind(kind, other) for other in known)


def _kinds(signal: Signal, tuning: float) -> list[Kind]:
    """A signal's whole band, and then each of a hopper's channels, since one may be heard alone."""
    keying, width = Keying(signal.modulation, signal.symbol_rate), signal.high_hz - signal.low_hz
    hops = signal.hops_hz
    channels = [Kind(tuning + hop, max(width - (hops[-1] - hops[0]), 0), keying) for hop in hops]
    return [Kind(tuning + signal.low_hz + width / 2, width, keying), *channels]


def _as_entry(kind: Kind) -> dict[str, object]:
    low, high = (round(kind.centre + side * kind.width / 2, 3) for side in (-1, 1))
    return {"low_hz": low, "high_hz": high, **kind.keying._asdict()}


def _from_entry(entry: dict[str, str]) -> Kind:
    low, high, rate = float(entry["low_hz"]), float(entry["high_hz"]), entry["symbol_rate"]
    if not -math.inf < low <= high < math.inf:
        raise ValueError("not a band")
    return Kind(
        (low + high) / 2, high - low, Keying(entry["modulation"], None if rate is None else float(rate))
    )
