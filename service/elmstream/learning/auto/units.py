"""Drawing sigmoid units: a direction in the inputs, a gain, and a place among the rows."""

import numpy as np

from elmstream.learning.auto.validation import decompose
from elmstream.learning.elm.layer import Layer, activations
from elmstream.state import Array

# The standard deviation of a unit's input is drawn log-uniformly from one of these ranges.
SMOOTH = (0.4, 2.5)
SHARP = (1.0, 6.0)
_PLACING_ROWS = 512
_GRADIENT_ROWS = 2_048
_MOST_TERMS = 3
_MOST_DIRECTIONS = 1_024
# With this few inputs, the noise edge means little and every direction is kept.
FEW_INPUTS = 32


def place(
    directions: Array, gains: tuple[float, float], Z: Array, rng: np.random.Generator
) -> Array:
    """Return (m+1)×k weights: each of m×k directions gets a gain, and is centred on a row."""
    k = directions.shape[1]
    directions = directions.astype(np.float32, copy=False)
    sums = Z[rng.integers(len(Z), size=_PLACING_ROWS)] @ directions
    # The floor keeps a unit on a rare indicator from getting a huge gain.
    spread = np.maximum(sums.std(axis=0), 0.3 * np.linalg.norm(directions, axis=0))
    low, high = np.log(gains)
    gain = np.exp(rng.uniform(low, high, k)) / np.where(spread > 1e-20, spread, np.inf)
    centres = sums[rng.integers(len(sums), size=k), np.arange(k)]
    return np.vstack([directions * gain, -centres * gain], dtype=np.float32)


def ternary(relevance: Array, k: int, rng: np.random.Generator) -> Array:
    """Directions of ±1 on one to three inputs, which are picked in proportion to `relevance`."""
    directions = np.zeros((len(relevance), k), np.float32)
    if not len(relevance):
        return directions
    terms = rng.integers(1, _MOST_TERMS + 1, k)
    for term in range(_MOST_TERMS):
        units = np.flatnonzero(terms > term)
        inputs = rng.choice(len(relevance), len(units), p=relevance / relevance.sum())
        directions[inputs, units] = rng.choice([-1, 1], len(units))
    return directions


def mixtures(basis: Array, k: int, rng: np.random.Generator) -> Array:
    """Directions drawn from N(0, basis·basisᵀ)."""
    return np.asarray(basis @ rng.standard_normal((basis.shape[1], k), np.float32))


def principal(Z: Array) -> Array:
    """The principal directions (m×r) whose variance is above what pure noise would reach."""
    Z = Z[:_MOST_DIRECTIONS] if Z.shape[1] > _MOST_DIRECTIONS else Z
    n, m = Z.shape
    if not Z.any():
        return np.ones((m, 1), np.float32)
    variances, V = np.linalg.eigh((Z @ Z.T if n < m else Z.T @ Z).astype(np.float64) / n)
    kept = variances > variances.sum() / m * (1 + np.sqrt(m / n)) ** 2
    if m <= FEW_INPUTS or kept.sum() < 2:
        kept = variances > 1e-5 * variances[-1]
    V = V[:, kept]
    if n < m:
        V = Z.T @ V / np.sqrt(n * variances[kept])
    return V.astype(np.float32)


def leading(Z: Array, count: int) -> Array:
    """Up to `count` principal directions (m×r), scaled so that their variances are closer.

    There are none if the inputs don't vary, or their variances are beyond float32.
    """
    Z = Z[:_MOST_DIRECTIONS] if Z.shape[1] > _MOST_DIRECTIONS else Z
    variances, V = decompose(Z - Z.mean(axis=0))
    variances, V = variances[-count:] / len(Z), V[:, -count:]
    with np.errstate(all="ignore"):
        scales = (variances * (variances.mean() if len(variances) else 0)) ** -0.25
    usable = ((scales > 0) & (scales < np.inf)).all()
    return np.asarray(V * scales if usable else V[:, :0], np.float32)


def gradients(layer: Layer, beta: Array, Z: Array, rng: np.random.Generator) -> Array:
    """Return m×n gradients of the scores, each at one row and for a random mix of the outputs."""
    Z = Z[rng.permutation(len(Z))[:_GRADIENT_ROWS]]
    k = layer.W.shape[1]
    mixes = rng.choice(np.array([-1, 1], np.float32), (len(Z), beta.shape[1]))
    strengths = mixes @ (beta / (np.abs(beta).max() or 1)).astype(np.float32).T
    H = activations(layer.W, Z)
    G = layer.W[:-1] @ (H * (1 - H) * strengths[:, :k]).T
    G[layer.linear] += (
        layer.slope * strengths[:, layer.nonlinear_units : layer.width - layer.constant].T
    )
    return np.asarray(G)
