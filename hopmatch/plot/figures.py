"""What all pictures share."""

from pathlib import Path

from matplotlib.figure import Figure

from hopmatch.io.files import writing

BLUE = "#1f6fd0"  # What is paired.
ORANGE = "#e08a1e"  # The rest of the first set.


def save(figure: Figure, path: Path) -> None:
    """Write the format that the suffix names."""
    with writing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110, bbox_inches="tight")
