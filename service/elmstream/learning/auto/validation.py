"""Cross-validating a layer by leaving out one run of consecutive rows at a time.

Neighbours in a stream are often alike, so leaving out single rows, as PRESS does, favours a
model that only memorises. On shuffled rows the two agree. This is only for comparing, so it
works in float32, at twice the speed.
"""

from dataclasses import dataclass

import numpy as np

from elmstream.learning.elm.lapack import eigh
from elmstream.state import Array

RIDGES = np.logspace(-2, 3.5, 12)
_LONGEST_RUN = 48
_FEWEST_RUNS = 24
# A larger λ is safer on rows unlike these, so it wins if its error is within this share.
_SLACK = 0.002


@dataclass(frozen=True)
class Fit:
    """`left_out` (n×s) is each row as predicted without its run. `error` is its mean square."""

    ridge: float
    error: float
    beta: Array
    left_out: Array


def runs(n: int, rng: np.random.Generator, longest: int = _LONGEST_RUN) -> Array:
    """Cut the newest of n rows into runs of one length: a row of indices each, in random order."""
    length = max(min(n // _FEWEST_RUNS, longest, _LONGEST_RUN), 1)
    return rng.permutation(np.arange(n % length, n).reshape(-1, length))


def relative(weights: Array) -> Array:
    """Weights as `validate` takes them: they average 1, and none is 0 in float32."""
    return np.asarray(np.maximum(weights / weights.mean(), 1e-12))


def validate(H: Array, Y: Array, weights: Array, length: int, ridges: Array) -> Fit:
    """Fit H (n×k, overwritten, the constant last) to Y with the best of the rising `ridges`.

    The rows come in runs of `length`, and their weights average 1.
    """
    roots = np.sqrt(weights, dtype=np.float32)[:, None]
    H[:, :-1] -= (weights / weights.sum()).astype(np.float32) @ H[:, :-1]  # for float32's sake
    H *= roots
    T = (Y * roots).astype(np.float32)
    spectrum, V = decompose(H)
    scores = H @ V
    projected = scores.T @ T
    residuals = [
        _left_out_residuals(scores, 1 / (spectrum + ridge), projected, T, length)
        for ridge in ridges
    ]
    errors = np.array([np.mean(np.square(some), dtype=np.float64) for some in residuals])
    best = int(np.flatnonzero(errors <= (1 + _SLACK) * errors.min())[-1])
    if errors.max() <= (1 + _SLACK) * errors.min():  # the rows can't tell
        best = len(ridges) // 3
    beta = V @ (projected / (spectrum + ridges[best])[:, None]).astype(np.float32)
    return Fit(float(ridges[best]), float(errors[best]), beta, Y - residuals[best] / roots)


def decompose(H: Array) -> tuple[Array, Array]:
    """The eigenvalues of HᵀH that rounding has left, and their eigenvectors."""
    short = len(H) < H.shape[1]
    spectrum, V = eigh(H @ H.T if short else H.T @ H)
    kept = spectrum > 1e-7 * spectrum[-1]
    spectrum, V = spectrum[kept], V[:, kept]
    return spectrum, H.T @ (V / np.sqrt(spectrum)) if short else V


def _left_out_residuals(
    scores: Array, gains: Array, projected: Array, T: Array, length: int
) -> Array:
    """Each run's residuals under the fit without it: (I − hat)⁻¹ times those with it."""
    roots = np.sqrt(gains, dtype=np.float32)
    whitened = scores * roots
    residuals = T - whitened @ (projected * roots[:, None])
    by_run = whitened.reshape(-1, length, len(gains))
    slack = (1 + 1e-5) * np.eye(length) - by_run @ by_run.swapaxes(1, 2)
    return np.linalg.solve(slack, residuals.reshape(len(by_run), length, -1)).reshape(T.shape)
