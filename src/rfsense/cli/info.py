"""`rfsense info`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rfsense.cli import options
from rfsense.cli.output import run_each, say

if TYPE_CHECKING:
    from rfsense.recordings.summary import Summary

_MOST_METADATA, _LONGEST_LINE = 12, 100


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
    details = list(summary.metadata.items())
    say(summary.headline())
    for name, value in [*summary.facts().items(), *details[:_MOST_METADATA]]:
        line = f"  {name:<18} {value}"
        say(
            "".join(
                character if character.isprintable() else " " for character in line[:_LONGEST_LINE]
            ).rstrip()
        )
    if len(details) > _MOST_METADATA:
        say(f"  ... and {len(details) - _MOST_METADATA} more; --json lists them all")
