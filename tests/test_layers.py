"""The table of packages in docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"_arrays", "_calls", "_checks", "_memory", "_statistics", "scores"},
    {"assignment"}, {"energies"}, {"solvers"}, {"spatial"},
    {"stereo", "points", "pose"}, {"surfaces"}, {"components", "cameras"},
    {"io"}, {"plot", "rasters"}, {"cli"}, {"__init__", "__main__"},
]  # fmt: skip


def test_imports_point_one_way():
    level = {name: at for at, layer in enumerate(LAYERS) for name in layer}
    for path in (ROOT / "hopmatch").rglob("*.py"):
        package, text = path.relative_to(ROOT / "hopmatch").parts[0].removesuffix(".py"), path.read_text("utf-8")
        assert not re.search(
            r"^\s*(from|import) (numba|triton|hopmatch_kernels\.\w+\.(cpu|cuda))", text, re.MULTILINE
        ), path
        for other in set(re.findall(r"^\s*from hopmatch\.(\w+)", text, re.MULTILINE)) - {package}:
            assert level[other] < level[package] or level[package] == 0, (path, other)
    for path in (ROOT / "kernels").rglob("*.py"):
        assert not re.search(r"^\s*(from|import) hopmatch\b", path.read_text("utf-8"), re.MULTILINE), path
