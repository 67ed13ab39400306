"""The names of an array's axes."""

from collections.abc import Sequence

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError

AXES = ("range", "frame", "pulse", "antenna")
_ALIASES = {"sample": "range", "chirp": "pulse", "channel": "antenna"}


def parse_axes(
    axes: str | Sequence[str] | None, shape: tuple[int, ...], is_framed: bool = False
) -> tuple[str | None, ...]:
    """A name for each axis of `shape`. Axes of length 1 may go unnamed, and get None.

    If the first axis `is_framed`, by a pipe or a shape that repeats, it may go unnamed too.
    """
    long_axes = sum(size != 1 for size in shape)
    if axes is None and long_axes > 1:
        raise InputError(f"the array has shape {shape}; name its axes in order, such as `axes='range,pulse'`")
    axes = "pulse" if axes is None else axes
    words = axes.split(",") if isinstance(axes, str) else axes
    cleaned = [word.strip().lower().removesuffix("s") for word in words]
    names = [check_choice(_ALIASES.get(word, word), AXES, "name in `axes`") for word in cleaned]
    if len(set(names)) < len(names):
        raise InputError(f"`axes={','.join(words)!r}` names an axis twice; name each once")
    if is_framed and "frame" not in names and len(names) < len(shape):
        names = ["frame", *names]
    elif names[0] == "frame" and len(names) == len(shape) + 1:  # a single frame
        names = names[1:]
    if len(names) == len(shape):
        return tuple(names)
    if len(names) != long_axes:
        raise InputError(
            f"`axes={','.join(words)!r}` does not fit an array of shape {shape}; "
            f"give {long_axes} of range, pulse, antenna and frame, in the array's order"
        )
    remaining = iter(names)
    return tuple(None if size == 1 else next(remaining) for size in shape)
