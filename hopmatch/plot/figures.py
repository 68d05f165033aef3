"""What all pictures share."""

from pathlib import Path

from matplotlib.figure import Figure

from hopmatch.io.files import replacing


def save(figure: Figure, path: Path) -> None:
    """Write the format that the suffix names."""
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110, bbox_inches="tight")
