"""The `handspan` command. Commands import what they need when they run, so that mistakes show at once."""

import os
import signal
import sys
from collections.abc import Sequence

import typer

from handcore.errors import InputError, RunError
from handspan.cli import data, doctor, evaluate, ingest, predict, promote, serve, train, tune
from handspan.env.console import say
from handspan.env.installation import explaining_missing_libraries, require_platform

app = typer.Typer(
    help="3D hand pose from one RGB camera: ingest datasets, train, tune, evaluate, predict, serve.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(ingest.ingest)
app.add_typer(data.app, name="data")
app.command()(train.train)
app.command()(tune.tune)
app.command()(evaluate.evaluate)
app.command()(evaluate.submission)
app.command()(promote.promote)
app.command()(promote.rollback)
app.command()(predict.predict)
app.command()(predict.attach)
app.command()(predict.export)
app.command()(serve.serve)
app.command()(doctor.doctor)


@app.callback()
def _check_installation(context: typer.Context) -> None:
    if context.invoked_subcommand != "predict":
        require_platform(str(context.invoked_subcommand))


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits 2 for a user's mistake, 1 for a run that failed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a stopped job cleans up too
    try:
        with explaining_missing_libraries():
            app(arguments, prog_name="handspan")
    except (InputError, RunError) as error:
        from handspan.cluster import cause_of

        say(f"error: {cause_of(error)}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except PermissionError as error:
        say(f"error: {error}. Change the permissions, or the path.")
        sys.exit(2)
    except BrokenPipeError:  # `handspan data dump NAME | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
