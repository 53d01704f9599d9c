"""The `handspan` command. Commands import what they need when they run, so that mistakes show at once."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from handcore.errors import InputError, RunError
from handspan.cli import data, doctor, evaluate, ingest, label, listing, predict, promote, serve, train, tune
from handspan.cli.plugins import with_plugins
from handspan.env.console import printable, say
from handspan.env.installation import explaining_missing_libraries, require_platform
from handspan.env.leftovers import gather_temporary_files
from handspan.env.release import __version__
from handspan.registry.backup import backed_up


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := vars(error).get("message"), str):  # a usage error, which may quote a file's name
                vars(error)["message"] = printable(message, "\n")
            raise


app = typer.Typer(
    cls=_Commands,
    help="3D hand pose from one RGB camera: ingest datasets, train, tune, evaluate, predict, serve.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(with_plugins(ingest.ingest))
app.add_typer(data.app, name="data")
app.command()(with_plugins(label.calibrate))
app.command()(with_plugins(label.label))
app.command()(label.review)
app.command()(label.correct)
app.command()(with_plugins(train.train))
app.command()(with_plugins(tune.tune))
app.command()(with_plugins(evaluate.evaluate))
app.command()(with_plugins(evaluate.submission))
app.command()(with_plugins(promote.promote))
app.command()(promote.rollback)
app.command()(with_plugins(predict.predict))
app.command()(with_plugins(predict.attach))
app.command()(with_plugins(predict.export))
app.command()(with_plugins(serve.serve))
app.command()(listing.recipes)
app.command()(listing.runs)
app.command()(listing.models)
app.command()(doctor.doctor)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"handspan {__version__}")
        raise typer.Exit


@app.callback()
def _check_installation(
    context: typer.Context,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and stop.")
    ] = False,
) -> None:
    if context.invoked_subcommand not in ("predict", "models"):
        require_platform(str(context.invoked_subcommand))


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits 2 for a user's mistake, 1 for a run that failed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a stopped job cleans up too
    gather_temporary_files()
    try:
        try:
            with explaining_missing_libraries(), backed_up():
                app(arguments, prog_name="handspan")
        finally:
            sys.stdout.flush()  # or a full disk would show only as Python exits
    except BrokenPipeError:  # `handspan data dump NAME | head`
        _discard_stdout()
    except Exception as error:
        sys.exit(_reported(error))


def _reported(error: Exception) -> int:
    """Says in one line what stopped the command, and gives its exit code. A bug keeps its traceback."""
    from handspan.cluster import cause_of
    from handspan.env.location import disk_problem

    explained = isinstance(error, InputError | RunError)
    if (problem := disk_problem(error)) and not (explained and "\n" not in str(cause_of(error))):
        try:
            sys.stdout.flush()
        except OSError:
            _discard_stdout()
        say(f"error: {problem}")
        return 1
    if explained:
        say(f"error: {cause_of(error)}")
        return 2 if isinstance(error, InputError) else 1
    if isinstance(error, PermissionError):
        say(f"error: {error}. Change the permissions, or the path.")
        return 2
    raise error


def _discard_stdout() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
