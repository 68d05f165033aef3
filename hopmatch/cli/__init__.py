"""The `hopmatch` command."""

import atexit
import gc
import sys
import warnings
from collections.abc import Iterator

import typer

from hopmatch._memory import is_failed_allocation
from hopmatch.cli import (
    assign,
    components,
    demo,
    heights,
    info,
    locate,
    minimize,
    points,
    pose,
    recognize,
    stereo,
    surfaces,
    verify,
)

_INTERRUPTED = 130  # The shell's exit code for Ctrl-C.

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
    heights.heights,
    surfaces.surfaces,
    assign.assign,
    components.components,
    minimize.minimize,
    points.points,
    verify.verify,
    recognize.recognize,
    pose.pose,
    locate.locate,
    info.info,
):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input, or a lack of memory, ends it with one line on standard error and the exit code 1."""
    if arguments is None:  # The process is ours. Collecting would walk torch's modules again and again, and at exit.
        gc.freeze()
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            app(arguments, prog_name="hopmatch")
    except (Exception, KeyboardInterrupt) as error:
        # Libraries wrap what they catch: Ctrl-C in a compiled function arrives as the cause of a SystemError.
        for cause in _chain(error):
            if isinstance(cause, KeyboardInterrupt):
                sys.exit(_INTERRUPTED)
            if is_failed_allocation(cause):
                sys.exit(f"Error: {_out_of_memory(cause)}")
        if isinstance(error, ValueError | TypeError | OSError | MemoryError | ImportError):
            sys.exit(f"Error: {error}")
        raise


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _out_of_memory(error: BaseException) -> str:
    remedy = "use a smaller input, or give `stereo` a lower --memory-budget"
    if "CUDA" in str(error):
        return f"The GPU ran out of memory. Pass --device cpu, {remedy}."
    return f"The memory ran out. Close other programs, {remedy}."
