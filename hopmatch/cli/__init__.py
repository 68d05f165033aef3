"""The `hopmatch` command."""

import atexit
import gc
import sys

import torch
import typer

from hopmatch.cli import assign, components, demo, info, locate, minimize, points, pose, recognize, stereo, surfaces

app = typer.Typer(
    help="Find correspondences by lowering an energy on an array of neurons.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    stereo.stereo,
    surfaces.surfaces,
    assign.assign,
    components.components,
    minimize.minimize,
    points.points,
    recognize.recognize,
    pose.pose,
    locate.locate,
    info.info,
):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input ends it with one line on standard error and the exit code 1."""
    if arguments is None:  # The process is ours. Collecting would walk torch's modules again and again, and at exit.
        gc.freeze()
        atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="hopmatch")
    except (ValueError, TypeError, OSError, MemoryError, ImportError, torch.OutOfMemoryError) as error:
        sys.exit(f"Error: {str(error) or 'out of memory'}")
