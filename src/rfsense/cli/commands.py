"""The nouns and verbs of the `rfsense` command."""

from typing import Annotated

import typer

from rfsense.cli import demo, emitters, info, presence, radar, ris, sense, spectrum, study, survey, threshold
from rfsense.cli.options import group
from rfsense.cli.output import BAD_INPUT, say, tell
from rfsense.core.errors import InputError, explain

app = group("Detect and identify things in radio recordings, at the false-alarm rate you ask for.")
simulate = group("Write a simulated recording that a job's command reads, and its truth.")
app.command()(demo.demo)
app.command()(info.info)
spectrum.app.command()(survey.survey)
spectrum.app.command()(sense.sense)
simulate.command("sense")(sense.simulate)
app.add_typer(spectrum.app, name="spectrum")
app.add_typer(radar.app, name="radar")
simulate.command("radar")(radar.simulate)
app.add_typer(ris.app, name="ris")
simulate.command("ris")(ris.simulate)
app.add_typer(presence.app, name="presence")
simulate.command("presence")(presence.simulate)
app.add_typer(emitters.app, name="emitters")
simulate.command("emitters")(emitters.simulate)
app.command()(threshold.threshold)
app.command()(study.study)
app.add_typer(simulate, name="simulate")
simulate.command("spectrum")(spectrum.simulate)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"rfsense {version('rfsense')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def run(arguments: list[str] | None = None) -> int:
    """Run a command line and return its exit status. What the user can mend is one message, no traceback."""
    try:
        app(arguments, prog_name="rfsense")
    except SystemExit as stop:
        return int(stop.code or 0)
    except (InputError, OSError, MemoryError) as error:
        tell(f"error: {explain(error)}")
    return BAD_INPUT
