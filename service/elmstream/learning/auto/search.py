"""Choosing a hidden layer for the remembered rows: each candidate stays only if the error falls."""

from dataclasses import dataclass, replace

import numpy as np

from elmstream.config import ModelConfig
from elmstream.learning.auto import units
from elmstream.learning.auto.descent import tuned
from elmstream.learning.auto.rule_search import find_rules
from elmstream.learning.auto.validation import RIDGES, Fit, relative, runs, validate
from elmstream.learning.elm.layer import Layer
from elmstream.state import Array

_SLOPE = 0.25
_MOST_LINEAR_UNITS = 192
_FITTED_ROWS = 2_560
_TREE_ROWS = 6_144
_VALIDATION_ROWS = 1_536
_RUNS_A_CLASS = 5
_MOST_TUNED_UNITS = 288
_WIDE_INPUTS = 256
_UNITS, _WIDE_UNITS, _BRIEF_UNITS = 384, 1_024, 640
_BRIEF_STEPS = 500
_TUNED_DIRECTIONS = 128
# Rules and tuned units must gain this many standard errors.
_STANDARD_ERRORS = 0.7
_REDRAWS = 2
_REDRAW_AGAIN_BELOW = 0.97
# The fewest rows that each candidate is worth trying on.
_ROWS_TO_REDRAW = 48
_ROWS_FOR_RULES = 200
_ROWS_TO_TUNE = 1_500


@dataclass(frozen=True)
class Choice:
    """`left_out` predicts the rows `validation`, whose labels made no rule and tuned no unit."""

    layer: Layer
    ridge: float
    validation: Array
    left_out: Array


@dataclass(frozen=True)
class _Trial:
    layer: Layer
    fit: Fit


def choose_layer(
    config: ModelConfig,
    Z: Array,
    Y: Array,
    weights: Array,
    classes: bool,
    incumbent: Layer | None,
    rng: np.random.Generator,
) -> Choice:
    """Z is n×m scaled inputs and Y is n×s targets. `incumbent` stays unless clearly beaten."""
    n, m = Z.shape
    search = _Search(config, Z, Y, weights, rng)
    brief = _is_brief(config, n, m)
    best = search.unsupervised(hidden_units(config, n, m))
    if m and n >= _ROWS_TO_REDRAW:
        for _ in range(_REDRAWS):
            best, before = search.redrawn(best), best
            if best.fit.error > _REDRAW_AGAIN_BELOW * before.fit.error:
                break
    if m and n >= _ROWS_TO_TUNE:
        best = search.with_tuned_units(best, classes, brief)
    if m and n >= _ROWS_FOR_RULES and not brief:
        best = search.with_rules(best)
    if incumbent:
        best = search.unless_beaten(incumbent, best)
    validation = search.validation if n >= _ROWS_FOR_RULES else search.fitted
    ridge = best.fit.ridge * weights.mean() if config.ridge == "auto" else config.ridge
    return Choice(best.layer, float(ridge), validation, best.fit.left_out[: len(validation)])


def hidden_units(config: ModelConfig, n: int, m: int) -> int:
    """For n rows of m inputs. A few rows need few units, and make a small model."""
    if config.hidden_units != "auto":
        return config.hidden_units
    wide = _BRIEF_UNITS if _is_brief(config, n, m) else _WIDE_UNITS
    return min(_UNITS if m <= _WIDE_INPUTS else wide, max(64, n // 16 * 16))


def _is_brief(config: ModelConfig, n: int, m: int) -> bool:
    """A block waits for the refit. So on many wide rows, the costliest detail is left to trees."""
    return bool(config.trees) and m > _WIDE_INPUTS and n >= _ROWS_TO_TUNE


def unsupervised_layer(Z: Array, basis: Array, k: int, rng: np.random.Generator) -> Layer:
    """The RBM's units, in the directions of `basis`, and ternary units. No label is used."""
    m, rbm_units = Z.shape[1], max(1, k // 8)
    directions = [
        units.mixtures(basis, rbm_units, rng),
        units.ternary(np.ones(m), k - rbm_units, rng),
    ]
    W = units.place(np.hstack(directions), units.SMOOTH, Z, rng)
    linear = np.sort(rng.permutation(m)[:_MOST_LINEAR_UNITS])
    return Layer(W, linear, rbm_units, slope=_SLOPE, constant=True)


class _Search:
    """Trials are fitted to the rows `fitted`, which start with `validation`.

    Rules and tuned units can memorise rows, and leaving out would not notice. So they are made
    from the training rows alone, and only the validation rows' errors count for them.
    """

    def __init__(
        self, config: ModelConfig, Z: Array, Y: Array, weights: Array, rng: np.random.Generator
    ) -> None:
        # Were the rows sorted by class, a long run could take a whole class with it.
        outputs = max(int(np.count_nonzero(Y.any(axis=0))), 1)
        order = runs(len(Z), rng, min(len(Z), _FITTED_ROWS) // (_RUNS_A_CLASS * outputs))
        self._run = order.shape[1]
        self.fitted = order[: _FITTED_ROWS // self._run].ravel()
        held_out = min(len(order) // 4, _VALIDATION_ROWS // self._run)
        self.validation, self._training = order[:held_out].ravel(), order[held_out:].ravel()
        self._Z, self._Y, self._rng = Z, Y, rng
        self._weights = relative(weights)
        self._sample = Z[self.fitted]
        self._ridges = (
            RIDGES
            if config.ridge == "auto"
            else np.array([config.ridge / weights.mean()]).clip(RIDGES[0], 1e9)
        )
        self._relevance: Array = np.ones(Z.shape[1])

    def unsupervised(self, k: int) -> _Trial:
        """For wide inputs, also try every unit inside the RBM's subspace, away from the noise."""
        Z, rng = self._sample, self._rng
        basis = units.principal(Z)
        best = self._try(unsupervised_layer(Z, basis, k, rng))
        if Z.shape[1] <= units.FEW_INPUTS or len(Z) < _ROWS_TO_REDRAW:
            return best
        W = units.place(units.mixtures(basis, k, rng), units.SMOOTH, Z, rng)
        return _better(best, self._try(replace(best.layer, W=W, linear=best.layer.linear[:0])))

    def redrawn(self, best: _Trial) -> _Trial:
        """Draw units along the directions in which the best model's scores change."""
        Z, rng, layer = self._sample, self._rng, best.layer
        G = units.gradients(layer, best.fit.beta, Z, rng)
        self._relevance = np.square(G, dtype=np.float64).sum(axis=1) / G.shape[1] + 1e-30
        free = layer.W.shape[1] - layer.rbm_units
        sharp = free // 3
        W = np.hstack(
            [
                layer.W[:, : layer.rbm_units],
                units.place(units.mixtures(G, free - sharp, rng), units.SMOOTH, Z, rng),
                units.place(units.ternary(self._relevance, sharp, rng), units.SHARP, Z, rng),
            ]
        )
        linear = np.sort(np.argsort(-self._relevance, kind="stable")[:_MOST_LINEAR_UNITS])
        return _better(best, self._try(replace(layer, W=W, linear=linear), best))

    def with_tuned_units(self, best: _Trial, classes: bool, brief: bool) -> _Trial:
        """If `brief`, they are tuned within the leading principal directions."""
        W, rows = best.layer.W.copy(), self._training
        some = np.arange(best.layer.rbm_units, W.shape[1], 2)[:_MOST_TUNED_UNITS]
        if not len(some):
            return best
        start, Y, weights = W.take(some, axis=1), self._Y[rows], self._weights[rows]
        if brief:
            V = units.leading(self._sample, _TUNED_DIRECTIONS)
            if not V.size:
                return best
            start = np.vstack([V.T @ start[:-1] / np.square(V).sum(axis=0)[:, None], start[-1:]])
            found = tuned(start, (self._Z @ V)[rows], Y, weights, classes, self._rng, _BRIEF_STEPS)
            W[:, some] = np.vstack([V @ found[:-1], found[-1:]])
        else:
            W[:, some] = tuned(start, self._Z[rows], Y, weights, classes, self._rng)
        return self._if_significant(best, self._try(replace(best.layer, W=W), best))

    def with_rules(self, best: _Trial) -> _Trial:
        rows = self._training[:_TREE_ROWS]
        weights = self._weights[rows] / self._weights[rows].mean()
        count = min(best.layer.W.shape[1] // 3, 128, len(rows) // 8)
        rules = find_rules(self._Z[rows], self._Y[rows], weights, self._relevance, count, self._rng)
        return (
            self._if_significant(best, self._try(replace(best.layer, rules=rules), best))
            if rules
            else best
        )

    def unless_beaten(self, incumbent: Layer, best: _Trial) -> _Trial:
        return (
            self._if_significant(self._try(incumbent), best, 2 * _STANDARD_ERRORS)
            if len(self.validation)
            else best
        )

    def _try(self, layer: Layer, near: _Trial | None = None) -> _Trial:
        Y, weights = self._Y[self.fitted], self._weights[self.fitted]
        ridges = self._ridges
        if near:  # a similar layer wants a similar λ
            ridges = ridges[np.abs(np.log10(ridges / near.fit.ridge)) < 0.6]
        return _Trial(layer, validate(layer(self._sample), Y, weights, self._run, ridges))

    def _if_significant(
        self, best: _Trial, other: _Trial, standard_errors: float = _STANDARD_ERRORS
    ) -> _Trial:
        Y, weights = self._Y[self.validation], self._weights[self.validation]
        before, after = (((t.fit.left_out[: len(Y)] - Y) ** 2).sum(axis=1) for t in (best, other))
        gains = weights * (before - after)
        return other if gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)) else best


def _better(best: _Trial, other: _Trial) -> _Trial:
    return other if other.fit.error < best.fit.error else best
