"""Tuning some sigmoid units on the remembered rows, by Adam (Kingma and Ba, 2015)."""

import numpy as np

from elmstream.state import Array

_BATCH_ROWS = 256
_EPOCHS = 24
_MOST_STEPS = 1_500
# Steps × weights. It keeps the time for wide inputs to a couple of seconds.
_MOST_WORK = 140_000_000
_RATE = 0.05


def tuned(
    W: Array,
    Z: Array,
    Y: Array,
    weights: Array,
    classes: bool,
    rng: np.random.Generator,
    most_steps: int = _MOST_STEPS,
) -> Array:
    """Return (m+1)×k weights, moved to explain Y through an output layer that is then dropped."""
    (n, m), k, s = Z.shape, W.shape[1], Y.shape[1]
    steps = min(_EPOCHS * n // _BATCH_ROWS, most_steps, _MOST_WORK // (W.size + k * s))
    Z, Y = np.hstack([Z, np.ones((n, 1), np.float32)]), Y.astype(np.float32)
    # tanh(a/2) is the sigmoid of a, centred.
    hidden = _Adam(W / 2, _RATE / 2 * min(1, 4 / m**0.5))
    output = _Adam(np.zeros((k, s), np.float32), 0.03 if classes else 0.003)
    bias = _Adam(np.zeros(s, np.float32), 0.01)
    batches = rng.choice(n, (steps, _BATCH_ROWS), p=weights / weights.sum())
    for step, rows in enumerate(batches, 1):
        inputs = Z.take(rows, axis=0)
        T = np.tanh(inputs @ hidden.values)
        error = T @ output.values + bias.values
        if classes:
            error = np.exp(np.maximum(error - error.max(axis=1, keepdims=True), -30))
            error /= error.sum(axis=1, keepdims=True)
        error -= Y.take(rows, axis=0)
        back = error @ output.values.T
        rate_scale = min(1, 2.02 - 2 * step / steps) * (1 - 0.99**step) ** 0.5
        output.step(T.T @ error, rate_scale)
        bias.step(error.sum(axis=0), rate_scale)
        T *= T
        back *= np.subtract(1, T, out=T)
        hidden.step(inputs.T @ back, rate_scale)
    return np.asarray(2 * hidden.values)


class _Adam:
    def __init__(self, values: Array, rate: float) -> None:
        self.values, self._rate = values, rate
        self._mean, self._square = np.zeros_like(values), np.zeros_like(values)

    def step(self, gradient: Array, rate_scale: float) -> None:
        """Overwrites `gradient`. The moments are kept as sums, whose factors cancel."""
        gradient += 1e-9  # keeps the moments clear of subnormal numbers, which are slow
        self._mean *= 0.9
        self._mean += gradient
        self._square *= 0.99
        self._square += np.square(gradient, out=gradient)
        np.sqrt(self._square, out=gradient)
        gradient += 1e-5
        np.divide(self._mean, gradient, out=gradient)
        gradient *= self._rate * rate_scale
        self.values -= gradient
