"""The nouns and verbs of the `rfsense` command."""

import functools
import sys
from importlib import import_module
from typing import Annotated, Any

import typer

from rfsense.cli.options import group
from rfsense.cli.output import BAD_INPUT, say, tell
from rfsense.core.errors import InputError, explain

#: Each is a module of this package. One with verbs has them in its `app`; any other has a function of its own name.
_NOUNS = ("demo", "info", "threshold", "study", "spectrum", "radar", "ris", "presence", "emitters")
_MORE_VERBS = {"spectrum": ("survey", "sense")}
_SIMULATED = ("sense", "radar", "ris", "presence", "emitters", "spectrum")


def application(noun: str | None = None) -> typer.Typer:
    """The command. Given one of its nouns it has only that one, since building them all takes longer than many jobs."""
    app = group("Detect and identify things in radio recordings, at the false-alarm rate you ask for.")
    app.callback()(_root)
    wanted = [noun] if noun in (*_NOUNS, "simulate") else [*_NOUNS, "simulate"]
    for name in wanted:
        if name == "simulate":
            app.add_typer(_simulations(), name=name)
        elif hasattr(module := _module(name), "app"):
            app.add_typer(_verbs(name), name=name)
        else:
            app.command()(getattr(module, name))
    return app


def _module(name: str) -> Any:
    return import_module(f"rfsense.cli.{name}")


@functools.cache
def _verbs(noun: str) -> typer.Typer:
    verbs: typer.Typer = _module(noun).app
    for verb in _MORE_VERBS.get(noun, ()):
        verbs.command()(getattr(_module(verb), verb))
    return verbs


def _simulations() -> typer.Typer:
    verbs = group("Write a simulated recording that a job's command reads, and its truth.")
    for job in _SIMULATED:
        verbs.command(job)(_module(job).simulate)
    return verbs


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"rfsense {version('rfsense')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """The options that come before any command."""


def run(arguments: list[str] | None = None) -> int:
    """Run a command line and return its exit status. What the user can mend is one message, no traceback."""
    try:
        words = sys.argv[1:] if arguments is None else arguments
        application(next(iter(words), None))(arguments, prog_name="rfsense")
    except SystemExit as stop:
        return int(stop.code or 0)
    except (InputError, OSError, MemoryError) as error:
        tell(f"error: {explain(error)}")
    return BAD_INPUT
