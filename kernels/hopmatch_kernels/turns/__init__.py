"""Correlates pictures that are sampled on rings, at every turn and mirrored. All numbers are float32.

A picture is a Fourier series around each of R rings: (HARMONICS, 2, R) cosine and sine terms. As in a discrete
Fourier transform, a sine term is the factor of minus the sine. The turn t then adds to the row's angles.
"""

import numpy as np
from torch import Tensor

from hopmatch_kernels.backends import dispatch

HARMONICS = 7  # A ring has 16 samples, which resolve fewer than 8.
TURNS = 32  # The nearest is then within 6 degrees.

_PHASES = np.arange(TURNS)[:, None] * 2 * np.pi / TURNS * np.arange(HARMONICS)
COSINES, SINES = np.cos(_PHASES).astype(np.float32), np.sin(_PHASES).astype(np.float32)  # (TURNS, HARMONICS)


def correlate(rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """The best correlation of each row's picture with each column's.

    For one harmonic, let cs be the sum over the rings of the row's cosine term times the column's sine term, and so
    on. At the turn t it adds

        (cc + ss) COSINES[t] + (sc - cs) SINES[t]      as it is, and
        (cc - ss) COSINES[t] - (sc + cs) SINES[t]      mirrored.

    Args:
        rows: (B, n, HARMONICS, 2, R).
        columns: (B, m, HARMONICS, 2, R).

    Returns:
        (B, 2, n, m) each, as it is and mirrored: the correlations, and in uint8 a turn at which they are reached.
    """
    by_term = columns.permute(0, 2, 3, 4, 1).contiguous()
    return dispatch(__name__, "correlate", rows.device, rows.contiguous(), by_term)
