"""The library's messages name parameters, such as `sample_rate`; the command shows its options instead."""

import copy
import re
from collections.abc import Iterable
from typing import Any, TypeVar

from rfsense.core.result import Result

R = TypeVar("R", bound=Result)

#: Parameters whose option has another name, beyond a unit or a plural that the option leaves out.
_OPTION_OF = {
    "sample_rate": "rate",
    "center_frequency": "frequency",
}
_MENTION = re.compile(r"`(\w+)(?:=([^`]+))?`")
_ENDING = re.compile(r"(_s|_hz|_m|s)$")

#: The running command's options, by each name that they go by.
_flags: dict[str, str] = {}


def use_options(parameters: Iterable[Any]) -> None:
    """Take the options of the command that is about to run."""
    _flags.clear()
    for parameter in parameters:
        flags = [flag for flag in parameter.opts if flag.startswith("--")]
        _flags.update({flag[2:].replace("-", "_"): flags[0] for flag in flags})
        if flags:
            _flags.setdefault(parameter.name, flags[0])


def with_flags(text: str) -> str:
    """`text` with each parameter in backticks replaced by its option, if the running command has one.

    `method="energy"` becomes ``--method energy``, `calibrate=True` ``--calibrate``, and `ofdm=(64, 16)`
    ``--ofdm 64:16``.
    """
    return _MENTION.sub(_as_flag, text)


def _as_flag(mention: re.Match[str]) -> str:
    name, value = mention.groups()
    names = name, _OPTION_OF.get(name, name), _ENDING.sub("", name)
    flag = next((_flags[each] for each in names if each in _flags), None)
    if flag is None:
        return mention[0]
    if value in (None, "True"):
        return flag
    if value == "False":
        return f"--no-{flag[2:]}"
    typed = value[1:-1].replace(", ", ":") if value.startswith("(") else value.strip("'\"")
    return f"{flag} {typed}"


def reworded(result: R) -> R:
    """A copy of `result` whose warnings and reason name options."""
    changed = copy.copy(result)
    object.__setattr__(changed, "warnings", tuple(map(with_flags, result.warnings)))
    if reason := getattr(result, "reason", None):
        object.__setattr__(changed, "reason", with_flags(reason))
    return changed
