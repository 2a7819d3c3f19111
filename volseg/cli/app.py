"""Gathers the commands, and turns failures into messages."""

import atexit
import gc
import importlib
import pkgutil
import sys
from typing import Annotated

import typer

from volseg.cli import commands
from volseg.errors import VolsegError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"volseg {version('volseg')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Surfaces from CT, MRI and calibrated photographs, by graph cuts."""


for _module in pkgutil.iter_modules(commands.__path__):
    app.command(_module.name)(importlib.import_module(f"{commands.__name__}.{_module.name}").command)


def main(arguments: list[str] | None = None) -> None:
    # Numba makes many lasting objects. Searching them for garbage took a sixth of a small run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="volseg")
    except (VolsegError, OSError) as error:
        _fail(str(error))
    except MemoryError:
        _fail("Memory ran out. Close other programs, crop the input or lower the resolution.")


def _fail(message: str) -> None:
    from volseg.cli.console import printable

    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(2)
