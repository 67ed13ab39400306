"""A stored list of the signals that are usual at a place."""

import json
import math
from collections.abc import Iterable
from pathlib import Path

from rfsense.core.errors import InputError, naming
from rfsense.core.files import marked_kind, write_text
from rfsense.core.records import to_json
from rfsense.core.types import PathLike
from rfsense.spectrum.surveying.likeness import (
    LENGTH_RATIO,
    Keying,
    Kind,
    Known,
    is_bare_carrier,
    resonator_wander,
    same_kind,
    within,
)
from rfsense.spectrum.surveying.result import SurveyResult

FORMAT, FORMAT_VERSION = "rfsense-baseline", 1
#: A signal is new although its kind is known if it is this much stronger, or lasts this many times as long and
#: longer than any packet.
_STRONGER_DB, _LONGER, _PACKET_S = 15.0, 10, 0.19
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
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "on_air": result.center_frequency is not None,
        "signals": [_as_entry(each) for each in result.known],
    }
    write_text(path, to_json(document, indent=1) + "\n", inputs, BASELINE, overwrite)


def load_baseline(path: PathLike) -> tuple[tuple[Known, ...], bool]:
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


def is_new(heard: Known, known: Iterable[Known]) -> bool:
    """Whether no known signal has its band and keying, as far as both show it, at about its level and length."""
    reach = max(heard.kind.reach, resonator_wander(heard.kind))
    return not any(
        abs(usual.kind.centre - heard.kind.centre) <= max(reach, usual.kind.width) and _explains(usual, heard)
        for usual in known
    )


def _explains(usual: Known, heard: Known) -> bool:
    a, b = usual.kind, heard.kind
    if usual.is_hopper != heard.is_hopper:
        return False
    if usual.longest_s and (heard.longest_s or math.inf) > max(_LONGER * usual.longest_s, _PACKET_S):
        return False
    is_as_long = (
        usual.longest_s and heard.longest_s and within(usual.longest_s, heard.longest_s, LENGTH_RATIO)
    )
    if is_as_long and abs(a.centre - b.centre) <= min(resonator_wander(a), resonator_wander(b)):
        b = b._replace(centre=a.centre)
    if is_as_long and (is_bare_carrier(a, b) or is_bare_carrier(b, a)):
        return True
    # A sender with the usual clock may merely have come closer.
    has_clock = a.keying.symbol_rate and b.keying.symbol_rate
    is_stronger = usual.level_db is not None and (heard.level_db or -math.inf) > usual.level_db + _STRONGER_DB
    return same_kind(a, b) and bool(has_clock or not is_stronger)


def _as_entry(known: Known) -> dict[str, object]:
    kind = known.kind
    low, high = (round(kind.centre + side * kind.width / 2, 3) for side in (-1, 1))
    rest = {"level_db": known.level_db, "longest_s": known.longest_s, "hopper": known.is_hopper}
    return {"low_hz": low, "high_hz": high, **kind.keying._asdict(), **rest}


def _from_entry(entry: dict[str, str]) -> Known:
    low, high = float(entry["low_hz"]), float(entry["high_hz"])
    if not -math.inf < low <= high < math.inf:
        raise ValueError("not a band")
    rate, level, longest = (
        None if entry[name] is None else float(entry[name])
        for name in ("symbol_rate", "level_db", "longest_s")
    )
    modulation = entry["modulation"] and str(entry["modulation"])
    return Known(
        Kind((low + high) / 2, high - low, Keying(modulation, rate)), level, longest, bool(entry["hopper"])
    )
