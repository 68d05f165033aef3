"""Check hopmatch's answers on this machine, then time it beside its peers."""

import argparse
import pkgutil
import shlex
import signal
import sys
from pathlib import Path

from benchmarks import suites


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    usual = [name for name in names if name not in suites.ON_REQUEST]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"any of {', '.join(names)} (default: all but {' and '.join(suites.ON_REQUEST)})",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="for results.json and report.html")
    parser.add_argument("--quick", action="store_true", help="fewer and smaller cases")
    parser.add_argument("--device", metavar="D", help="the device to measure beside the CPU (default: cuda, if any)")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="add the public sets found below this folder")
    parser.add_argument("--compare", type=Path, metavar="OLD.json", help="show what changed beyond noise")
    parser.add_argument("--time-limit", type=float, metavar="S", help="for one call (default: 120, or 40 if quick)")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in names]:
        parser.error(f"there is no suite {unknown[0]!r}. Choose from {', '.join(names)}.")
    if options.data and not options.data.is_dir():
        parser.error(f"--data must be a folder, and {options.data} is none.")

    import torch

    from benchmarks.harness.model import Settings
    from benchmarks.harness.results import Results
    from benchmarks.harness.run import run
    from hopmatch._arrays import find_device
    from hopmatch._memory import memory_of

    try:
        device = str(find_device(options.device or ("cuda" if torch.cuda.is_available() else "cpu")))
        old = options.compare and Results.load(options.compare)
        options.out.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    limits = options.time_limit or (40 if options.quick else 120), 0.6 * memory_of(torch.device("cpu"))
    settings = Settings(options.quick, tuple(dict.fromkeys(["cpu", device])), options.data, *limits)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's stop keeps the results, as Ctrl-C does.
    modules = [f"{suites.__name__}.{name}" for name in dict.fromkeys(options.suites or usual)]
    return run(modules, settings, options.out, old, shlex.join(["python", "-m", "benchmarks", *sys.argv[1:]]))


if __name__ == "__main__":
    sys.exit(main())
