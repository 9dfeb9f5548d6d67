"""The commands, gathered; and the one place where an error becomes a message and exit status 2."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from organmotion import __version__
from organmotion.cli import (
    batch,
    demo,
    doctor,
    evaluate,
    heart,
    live,
    organ,
    register,
    replay,
    train,
    warp,
)
from organmotion.cli.shared import progress_to
from organmotion.errors import InputError
from organmotion.io.memory import allocating
from organmotion.progress import Listener

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(demo.sample)
app.command()(doctor.doctor)
app.command()(register.register)
app.command()(warp.warp)
app.add_typer(heart.app, name="heart")
app.add_typer(organ.app, name="organ")
app.command()(live.live)
app.command()(replay.replay)
app.command()(batch.batch)
app.add_typer(train.app, name="train")
app.add_typer(evaluate.app, name="evaluate")


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Moving heart meshes and organ registration. Research software, not a medical device."""
    if version:
        print(__version__)
        raise typer.Exit


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        with allocating():
            yield
        return
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except MemoryError:
        message = "not enough memory for these inputs."
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)


def main(arguments: list[str] | None = None, listener: Listener | None = None) -> None:
    """Run one command, and exit. `listener` hears its progress, in place of a terminal's bar."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with plain_errors(), progress_to(listener):
        app(arguments, prog_name="organmotion")
