"""The options that mean the same in every command."""

import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from rfsense.cli.flags import use_options
from rfsense.cli.start_up import put_off_numpy_tools
from rfsense.core.checks import parse_quantity
from rfsense.core.errors import InputError
from rfsense.core.files import PAGE, check_output, overwriting

#: No setting has a use for more, and powers and products of larger ones overflow.
MOST_DB, MOST_COUNT = 300, 10**12
OUTPUTS = ("--output", "--report", "--csv", "--occupancy-csv", "--annotate", "--extract", "--save")
_OVERWRITE = "Replace an existing file even if it is not an earlier output of the same kind."


class _Verb(TyperCommand):
    """A command that refuses, before any work, numbers that no option can mean and outputs that collide.

    One that has outputs takes ``--overwrite``, unless it is a simulation, whose outputs are recordings.
    """

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        writes = any(parameter.opts[0] in OUTPUTS for parameter in self.params)
        if writes and not getattr(self.callback, "__name__", "").startswith("simulate"):
            self.params.append(TyperOption(param_decls=["--overwrite"], is_flag=True, help=_OVERWRITE))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        use_options(self.params)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        settings = {parameter.opts[0]: ctx.params.get(parameter.name) for parameter in self.params}
        for option, given in settings.items():
            for value in given if isinstance(given, (list, tuple)) else [given]:
                _check_number(value, option)
        outputs = [Path(settings[option]).resolve() for option in OUTPUTS if settings.get(option)]
        if twice := [path for path in outputs if outputs.count(path) > 1 and not path.is_char_device()]:
            raise InputError(f"{twice[0]} is named for two outputs; give each a name of its own")
        with overwriting(bool(ctx.params.pop("overwrite", False))):
            if page := settings.get("--report"):
                check_output(page, kind=PAGE)
            put_off_numpy_tools()
            return super().invoke(ctx)


def _check_number(value: Any, option: str) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{option} must be a finite number, not {value}")
    if isinstance(value, float) and option.endswith(("-db", "-dbm")) and abs(value) > MOST_DB:
        raise InputError(f"{option} is in decibels; give it between -{MOST_DB} and {MOST_DB}, not {value:g}")
    if isinstance(value, int) and option != "--seed" and abs(value) > MOST_COUNT:
        raise InputError(f"{option} {value} is past any limit; give a smaller number")


class _Noun(typer.Typer):
    def command(self, name: str | None = None, **settings: Any) -> Any:
        return super().command(name, cls=_Verb, **settings)


def group(summary: str) -> typer.Typer:
    """A noun with its verbs."""
    return _Noun(help=summary, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def quantity(name: str, summary: str, *aliases: str) -> Any:
    """An option that takes a number such as 250k, 2.4M or 2e6."""
    return typer.Option(name, *aliases, parser=_quantity, metavar="NUMBER", help=summary)


def _quantity(text: str) -> float:
    try:
        return parse_quantity(str(text))
    except InputError as error:
        raise typer.BadParameter(str(error)) from error


def seconds(text: str) -> float:
    """Read a time such as 0.01, 10ms or 2s."""
    for unit, factor in (("us", 1e-6), ("ms", 1e-3), ("s", 1.0)):
        if str(text).endswith(unit):
            return _quantity(text.removesuffix(unit)) * factor
    return _quantity(text)


def interval(
    text: str | None, option: str, parse: Callable[[str], float] = parse_quantity
) -> tuple[float, float] | None:
    """Read MIN:MAX, of which either end may be left out."""
    if text is None:
        return None
    low, colon, high = text.partition(":")
    ends = parse(low) if low else -float("inf"), parse(high) if high else float("inf")
    if not colon or ends[0] >= ends[1]:
        raise InputError(f"{option} takes MIN:MAX with MIN below MAX, not {text!r}")
    return ends


def _limit_blas(jobs: int | None) -> int | None:
    """Have `--jobs` bind the linear algebra too, which counts its threads as NumPy and SciPy load."""
    if jobs is not None:
        from rfsense.core.parallel import worker_count

        workers = worker_count(jobs)
        if "numpy" not in sys.modules and workers < worker_count(None):
            for name in ("OMP", "OPENBLAS", "MKL"):
                os.environ.setdefault(f"{name}_NUM_THREADS", str(workers))
    return jobs


Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="Recordings; - reads standard input.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object per input, a line each.")]
Report = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", help="Also write one self-contained page."),
]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="Where to write.")]
Pfa = Annotated[float | None, typer.Option("--pfa", help="False-alarm probability of one test.")]
FalseAlarmsPerHour = Annotated[
    float | None,
    typer.Option("--false-alarms-per-hour", help="The false-alarm rate in time, instead of --pfa."),
]
Rate = Annotated[float | None, quantity("--rate", "Samples a second (250k, 2.4M, 2e6); overrides the file.")]
Frequency = Annotated[float | None, quantity("--frequency", "Centre frequency in Hz; overrides the file.")]
Format = Annotated[str | None, typer.Option("--format", help="File format, such as cu8; overrides the name.")]
Var = Annotated[
    str | None,
    typer.Option("--var", help="The array, column or recording to read, in a file that holds several."),
]
Seed = Annotated[int, typer.Option("--seed", min=0, help="Seed of the random numbers.")]
Jobs = Annotated[
    int | None, typer.Option("--jobs", callback=_limit_blas, help="Cores to use; all of them by default.")
]
