"""The one learner behind every algorithm: a hidden layer and a recursive readout."""

from dataclasses import dataclass, replace

import numpy as np

from elmstream.config import ModelConfig
from elmstream.learning import published
from elmstream.learning.block import Block
from elmstream.learning.calibration import Calibration
from elmstream.learning.encoder import Encoder
from elmstream.learning.memory import Memory, Rows
from elmstream.learning.predictor import Predictor, chunks
from elmstream.learning.press import fit_ridge
from elmstream.learning.rbm import RBM
from elmstream.learning.readout import Readout, padded
from elmstream.learning.targets import Targets, refuse_absurd
from elmstream.state import Array, State


class NotFinite(ArithmeticError):
    """Learning a block left numbers that are not finite. The learner must be discarded."""


@dataclass(frozen=True)
class Step:
    predicted: Array | None
    refitted: bool = False
    drift: bool = False
    reconstruction_error: float | None = None
    unused_fields: tuple[int, ...] = ()


class Learner:
    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.rows = 0
        self.refit_at = 1
        self.warming_up = True
        self._largest: Array | None = None
        self._memory: Memory | None = None
        self._predictor: Predictor | None = None
        self._rbm: RBM | None = None
        self._readout: Readout
        self._calibration: Calibration

    def check(self, block: Block) -> None:
        if block.y.ndim == 2:
            refuse_absurd(block.y, block.weights, self._largest)

    def learn(self, block: Block, may_refit: bool = True) -> Step:
        before = self._predictor
        predicted = before and padded(before.predict(block.X), block.outputs)
        kept = block.weights > 0
        numbers = self.rows + np.arange(kept.sum())
        rows = Rows(block.X[kept], block.y[kept], block.weights[kept], numbers)
        if before:
            self._readout.widened(block.outputs)
            self._predictor = replace(before, beta=padded(before.beta, block.outputs))
        if not len(rows):
            return Step(predicted)
        rng = np.random.default_rng([self.config.seed, self.rows])
        self.rows += len(rows)
        if rows.y.ndim == 2:
            largest = np.abs(rows.y).max(axis=0)
            self._largest = np.maximum(largest, 0 if self._largest is None else self._largest)
        last = self.rows >= min(self.config.warmup_rows, self.config.memory_rows)
        refit = self.warming_up and (
            not before or may_refit and (last or self.rows >= self.refit_at)
        )
        error = None
        if refit:
            self._refit(self._memory.rows() + rows if self._memory else rows, block)
            self.warming_up = not last
        else:
            error = self._update(rows, block.outputs, rng)
        if not self.warming_up:
            self._memory = None
        elif self._memory:
            self._memory.add(rows, rng)
        else:
            self._memory = Memory.holding(rows, self.config.memory_rows, rng)
        assert self._predictor
        if not np.isfinite(self._predictor.beta).all():
            raise NotFinite
        unused = () if self.warming_up else self._predictor.encoder.unused(rows.X).any(axis=0)
        return Step(predicted, refit, False, error, tuple(np.flatnonzero(unused).tolist()))

    def _refit(self, rows: Rows, block: Block) -> None:
        config, rng = self.config, np.random.default_rng(self.config.seed)
        if config.algorithm == "auto":
            config = config.model_copy(update={"algorithm": "ternary-elm"})
        self.refit_at = 2 * self.rows
        encoder = Encoder.fit(rows.X, rows.weights, block.categorical, config.scale)
        targets = Targets.fit(rows.y, rows.weights, config.scale != "none")
        Z, Y = encoder(rows.X), targets.encode(rows.y, block.outputs)
        layer, self._rbm = published.make_layer(config, Z.astype("f4"), Y, rows.weights, rng)
        fit = fit_ridge(
            layer(Z), Y, rows.weights, None if config.ridge == "auto" else [config.ridge]
        )
        self._readout = Readout.empty(layer.width, block.outputs, fit.ridge)
        self._readout.A[:], self._readout.B[:] = fit.gram, fit.moment
        self._readout.solve()
        self._calibration = Calibration.of(targets.decode(fit.left_out), rows.y, rows.weights)
        beta = self._readout.beta.astype(np.float32)
        self._predictor = Predictor(encoder, targets, layer, beta, self._calibration.curve)

    def _update(self, rows: Rows, outputs: int, rng: np.random.Generator) -> float | None:
        p, error = self._predictor, None
        assert p
        Z = p.encoder(rows.X)
        self._calibration.add(p.targets.decode(p.layer(Z) @ p.beta), rows.y, rows.weights)
        layer = p.layer
        if self._rbm:
            error = self._rbm.train(Z, rng, rows.weights)
            layer = layer.moved(self._rbm.W)
        half_life = None if self.config.half_life == "auto" else self.config.half_life
        roots, Y = np.sqrt(rows.weights)[:, None], p.targets.encode(rows.y, outputs)
        if self._readout.has_room(len(rows), half_life):
            self._readout.step(layer(Z) * roots, Y * roots, half_life)
        else:
            for some in chunks(len(rows), layer.width):
                self._readout.add(layer(Z[some]) * roots[some], (Y * roots)[some], half_life)
            self._readout.solve()
        beta = self._readout.beta.astype(np.float32)
        self._predictor = replace(p, layer=layer, beta=beta, curve=self._calibration.curve)
        return error

    def reconfigure(self, config: ModelConfig) -> None:
        self.config = config

    def predictor(self) -> Predictor | None:
        return self._predictor

    def arrays(self) -> dict[str, Array]:
        if not self._predictor:
            return {name: np.zeros((0, 0)) for name in ("W", "beta", "P")}
        spread = self._predictor.targets.spread
        beta = self._readout.beta * (1 if spread is None else spread)
        return {"W": self._predictor.layer.W, "beta": beta, "P": self._readout.P()}

    @property
    def hidden_units(self) -> int | None:
        return self._predictor.layer.W.shape[1] if self._predictor else None

    @property
    def ridge(self) -> float | None:
        return self._readout.ridge if self._predictor else None

    @property
    def nbytes(self) -> int:
        if not self._predictor:
            return 0
        parts = (self._predictor, self._readout, self._calibration, self._rbm, self._memory)
        return sum(part.nbytes for part in parts if part)

    def to_state(self) -> State:
        if not self._predictor:
            return {}
        return {
            "rows": self.rows,
            "refit_at": self.refit_at,
            "warming_up": self.warming_up,
            "largest": self._largest,
            "fixed": self._predictor.fixed_state(),
            "moving": self._predictor.moving_state(),
            "readout": self._readout.to_state(),
            "calibration": self._calibration.to_state(),
            "rbm": self._rbm and self._rbm.to_state(),
            "memory": self._memory and self._memory.to_state(),
        }

    @classmethod
    def from_state(cls, state: State, config: ModelConfig) -> "Learner":
        learner = cls(config)
        if state:
            learner.rows, learner.refit_at = state["rows"], state["refit_at"]
            learner.warming_up, learner._largest = state["warming_up"], state["largest"]
            learner._predictor = Predictor.from_state(state["fixed"], state["moving"])
            learner._readout = Readout.from_state(state["readout"])
            learner._calibration = Calibration(**state["calibration"])
            learner._rbm = state["rbm"] and RBM.from_state(state["rbm"], config.rbm)
            learner._memory = state["memory"] and Memory.from_state(state["memory"])
        return learner
