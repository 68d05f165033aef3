"""`hopmatch stereo` on many frames."""

import sys
import time
from pathlib import Path
from typing import Any

from hopmatch.cli.common import report, working
from hopmatch.cli.inputs import contents
from hopmatch.cli.stereo_outputs import Outputs
from hopmatch.cli.stereo_pair import Plan
from hopmatch.cli.stereo_work import warn
from hopmatch.io.frames import Frame, read_frames

_MOST_FAILURES = 5  # In a row. The cause is then in the options or the disk, and not in a frame.


def run_frames(left: Path, right: Path, outputs: Outputs, plan: Plan, as_json: bool) -> None:
    """Match each frame. One that fails is reported and passed over, and the command then ends in an error."""
    frames, notes = read_frames(left, right)
    files = [outputs.of_frame(frame.name) for frame in frames]
    plan.check(files[0])
    _prepare(frames, files, [left, right, *plan.cameras.files])
    warn(notes)

    started = time.perf_counter()
    done: list[dict[str, Any]] = []
    failed: list[str] = []
    in_a_row = 0
    with working("Frames", counted=True) as progress:
        for count, (frame, frame_files) in enumerate(zip(frames, files, strict=True), 1):
            try:
                done.append({"name": frame.name} | plan.run(frame.left, frame.right, frame_files, frame.name))
                in_a_row = 0
            except (ValueError, OSError) as error:
                print(f"Frame {frame.name} failed: {error}", file=sys.stderr)
                failed.append(frame.name)
                in_a_row += 1
            if in_a_row == _MOST_FAILURES:
                raise ValueError(f"Stopped after {in_a_row} frames in a row failed. {len(done)} were written.")
            progress(count, len(frames))
    seconds = time.perf_counter() - started
    if done:
        folders = ", ".join(dict.fromkeys(str(path.parent) for _, path in files[0]))
        share = sum(facts["valid"] for facts in done) / len(done)
        text = f"Wrote {len(done)} frames into {folders}: {share:.0%} measured, in {seconds:.2f} s."
        read = [contents(path, "frames", len(frames)) for path in (left, right)] + plan.cameras.contents()
        report(as_json, {"frames": done, "failed": failed, "seconds": seconds, "warnings": notes}, text, read)
    if failed:
        raise ValueError(f"{len(failed)} of {len(frames)} frames failed, for the reasons above.")


def _prepare(frames: list[Frame], files: list[Outputs], others: list[Path]) -> None:
    """Refuse outputs that would replace an input or one another, and make their folders."""
    taken = {path.resolve() for frame in frames for path in (frame.left, frame.right)}
    taken |= {path.resolve() for path in others}
    written = [path for frame_files in files for _, path in frame_files]
    for path in written:
        if path.resolve() in taken:
            raise ValueError(f"{path} is also an input or another output. Choose another folder or pattern.")
        if path.parent.resolve() in taken:
            raise ValueError(f"{path.parent} holds the views, and its new files would count as such. Choose another.")
        taken.add(path.resolve())
    for _, path in files[0]:
        path.parent.mkdir(parents=True, exist_ok=True)
    files[0].check([])
