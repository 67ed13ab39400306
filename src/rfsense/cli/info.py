"""`rfsense info`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rfsense.cli import options
from rfsense.cli.output import run_each, say

if TYPE_CHECKING:
    from rfsense.recordings.summary import Summary

_MOST_METADATA = 12


def info(
    files: options.Files,
    format: options.Format = None,
    rate: options.Rate = None,
    frequency: options.Frequency = None,
    var: options.Var = None,
    as_json: options.Json = False,
) -> None:
    """Say what a recording holds: its format, shape, rate and tuning."""
    from rfsense import recordings

    def describe(file: str) -> Summary:
        return recordings.info(
            recordings.open(file, format=format, sample_rate=rate, center_frequency=frequency, var=var)
        )

    run_each(files, describe, _show, as_json)


def _show(summary: Summary) -> None:
    lines = {
        "format": f"{summary.format}, stored as {summary.stored_as}",
        "variable": summary.variable,
        "shape": f"{' x '.join(f'{size:,}' for size in summary.shape)}, {summary.dtype}",
        "sample rate": f"{summary.sample_rate:,.12g} Hz" if summary.sample_rate else "unknown",
        "centre frequency": "unknown"
        if summary.center_frequency is None
        else f"{summary.center_frequency:,.12g} Hz",
        "duration": summary.duration_s and f"{summary.duration_s:.6g} s",
        "start": summary.start_time and summary.start_time.isoformat(),
        "captures": len(summary.captures) if len(summary.captures) > 1 else None,
        "annotations": summary.annotations,
    }
    details = list(summary.metadata.items())
    say(summary.source)
    for name, value in [(name, value) for name, value in lines.items() if value] + details[:_MOST_METADATA]:
        line = f"  {name:<18} {value}"
        say("".join(character if character.isprintable() else " " for character in line[:100]).rstrip())
    if len(details) > _MOST_METADATA:
        say(f"  ... and {len(details) - _MOST_METADATA} more; --json lists them all")
