"""A stored list of the signals that are usual at a place."""

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from rfsense.core.errors import InputError, naming
from rfsense.core.files import marked_kind, write_text
from rfsense.core.result import to_json
from rfsense.core.types import PathLike
from rfsense.spectrum.surveying.gathering import same_band, same_keying
from rfsense.spectrum.surveying.result import KnownSignal, Signal, SurveyResult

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
    added = [_as_known(signal) for signal in result.signals if signal.new is not False]
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "on_air": result.center_frequency is not None,
        "signals": [*result.known, *added],
    }
    write_text(path, to_json(document, indent=1) + "\n", inputs, BASELINE, overwrite)


def load_baseline(path: PathLike) -> tuple[tuple[KnownSignal, ...], bool]:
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


def is_new(signal: Signal, known: Sequence[KnownSignal]) -> bool:
    """Whether no known signal has its band and, as far as both are known, its keying."""
    a = _as_known(signal)
    return not any(
        same_band(
            ((a.low_hz + a.high_hz) / 2, (b.low_hz + b.high_hz) / 2),
            (a.high_hz - a.low_hz, b.high_hz - b.low_hz),
            (a.symbol_rate, b.symbol_rate),
        )
        and same_keying((a.modulation, b.modulation), (a.symbol_rate, b.symbol_rate))
        for b in known
    )


def _as_known(signal: Signal) -> KnownSignal:
    low = signal.low_hz if signal.absolute_low_hz is None else signal.absolute_low_hz
    return KnownSignal(low, low + signal.high_hz - signal.low_hz, signal.modulation, signal.symbol_rate)


def _from_entry(entry: dict[str, str]) -> KnownSignal:
    low, high, rate = float(entry["low_hz"]), float(entry["high_hz"]), entry["symbol_rate"]
    if not -math.inf < low <= high < math.inf:
        raise ValueError("not a band")
    return KnownSignal(low, high, entry["modulation"], None if rate is None else float(rate))
