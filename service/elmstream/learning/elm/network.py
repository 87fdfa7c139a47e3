"""What a refit makes and each block then updates: the hidden layer, its RBM and its readout."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np

from elmstream.config import ModelConfig
from elmstream.learning.arrays import chunks, padded
from elmstream.learning.elm.forgetting import Forgetting
from elmstream.learning.elm.layer import activations
from elmstream.learning.elm.least_squares import RecursiveLeastSquares, weighted
from elmstream.learning.elm.predictor import ELMPredictor
from elmstream.learning.elm.rbm import RBM
from elmstream.learning.quality.calibration import Calibration
from elmstream.learning.quality.label_shift import Shift
from elmstream.learning.rows import Rows
from elmstream.state import Array, State

_RBM_SAMPLE_ROWS = 200
_ROWS_TO_TRAIN_A_SLOT = 8


@dataclass(frozen=True)
class ForwardPass:
    """Rows passed through the network before it learned them.

    Y, scores  n×s: the targets, and the predictor's scores for them.
    residuals  n×s: Y less the scores of the readout alone, without automatic forgetting.
    hidden     gives Z and H for one of `chunks`. Only one chunk is held at a time.
    """

    rows: Rows
    Y: Array
    scores: Array
    residuals: Array
    chunks: list[slice]
    hidden: Callable[[int], tuple[Array, Array]]


@dataclass
class Network:
    """The layer `predates_drift` if the rows it was fitted to have been dropped since.

    `slot_rows` counts the rows learned with each of the encoder's spare slots on.
    """

    predictor: ELMPredictor
    readout: RecursiveLeastSquares
    calibration: Calibration
    rbm: RBM | None = None
    forgetting: Forgetting | None = None
    predates_drift: bool = False
    slot_rows: Array = field(default_factory=lambda: np.zeros(1, np.int64))

    def widen(self, outputs: int) -> None:
        """Make room for new classes."""
        if outputs > self.predictor.beta.shape[1]:
            self.predictor = replace(self.predictor, beta=padded(self.predictor.beta, outputs))
            self.readout.widen(outputs)
            if self.forgetting:
                self.forgetting.widen(outputs)

    def forward(self, rows: Rows) -> ForwardPass:
        p, outputs = self.predictor, self.predictor.beta.shape[1]
        slices = list(chunks(len(rows), p.encoder.width + p.layer.width))

        @lru_cache(maxsize=1)
        def hidden(chunk: int) -> tuple[Array, Array]:
            Z = p.encoder(rows.X[slices[chunk]])
            return Z, p.layer(Z)

        betas = p.beta
        if self.forgetting:
            betas = np.hstack([p.beta, self.readout.beta], dtype=np.float32)
        scores = np.concatenate([hidden(chunk)[1] @ betas for chunk in range(len(slices))])
        Y = p.targets.encode(rows.y, outputs)
        return ForwardPass(rows, Y, scores[:, :outputs], Y - scores[:, -outputs:], slices, hidden)

    def learn(
        self,
        forward: ForwardPass,
        half_life: float | None,
        rate_scale: float | None,
        recurring: Array | None,
        shift: Shift | None,
        rng: np.random.Generator,
    ) -> float | None:
        """An RBM step, then Eq. 5 with the new W. Return the RBM's reconstruction error.

        `rate_scale` slows the RBM. Only rows flagged in `recurring` validate the forgetting.
        In a label `shift`, the rows are reweighted, and the tracker fits what that leaves.
        """
        rows, layer, forgetting = forward.rows, self.predictor.layer, self.forgetting
        corrected = rows.weights * shift.reweighting if shift else rows.weights
        self.calibration.add(self.predictor.targets.decode(forward.scores), rows.y, corrected)
        error = None
        if self.rbm:
            error = _train(self.rbm, forward, rate_scale, rng)
            layer = layer.with_rbm_weights(self.rbm.W)
            self.predictor = replace(self.predictor, layer=layer)

        for chunk, some in enumerate(forward.chunks):
            (Z, H), Y, weights = forward.hidden(chunk), forward.Y[some], rows.weights[some]
            self._count_slots(Z)
            explained = shift.change[some] if shift else 0.0
            if forgetting and recurring is not None:
                residuals = forward.residuals[some] - explained
                forgetting.score(H, residuals, weights * recurring[some])
            if self.rbm:
                H[:, : layer.rbm_units] = activations(self.rbm.W, Z)
            if forgetting:
                forgetting.tracker.remember(H, Y - explained, weights)
            listener = forgetting.add if forgetting else None
            self.readout.update(*weighted(H, Y, corrected[some]), half_life, listener)
        self.publish()
        return error

    def add_slot_rows(self, counts: Array) -> None:
        self.slot_rows = self.slot_rows + counts
        trained = self.predictor.encoder.spare_slots[self.slot_rows >= _ROWS_TO_TRAIN_A_SLOT]
        self.predictor = replace(self.predictor, trained_slots=tuple(trained.tolist()))

    def reconstruction_error(self, X: Array, rng: np.random.Generator) -> float | None:
        """What a step on these fields would report."""
        return deepcopy(self.rbm).train(self.predictor.encoder(X), rng) if self.rbm else None

    def publish(self) -> None:
        """Make the predictor current."""
        beta = self.readout.beta.astype(np.float32)
        if self.forgetting:
            beta = self.forgetting.corrected(self.readout, self.predictor.layer.constant)
        if not np.isfinite(beta).all() or not np.isfinite(self.calibration.curve).all():
            raise FloatingPointError("The readout is not finite.")
        self.predictor = replace(self.predictor, beta=beta, curve=self.calibration.curve)

    @property
    def nbytes(self) -> int:
        parts = (self.predictor, self.readout, self.calibration, self.rbm, self.forgetting)
        return sum(part.nbytes for part in parts if part)

    def to_state(self) -> State:
        return {
            "fixed": self.predictor.fixed_state(),
            "moving": self.predictor.moving_state(),
            "readout": self.readout.to_state(),
            "calibration": self.calibration.to_state(),
            "rbm": self.rbm and self.rbm.to_state(),
            "forgetting": self.forgetting and self.forgetting.to_state(),
            "outlived": self.predates_drift,
            **({"slot_rows": self.slot_rows} if self.slot_rows.any() else {}),
        }

    @classmethod
    def from_state(cls, state: State, config: ModelConfig) -> Self:
        return cls(
            ELMPredictor.from_state(state["fixed"], state["moving"]),
            RecursiveLeastSquares.from_state(state["readout"]),
            Calibration.from_state(state["calibration"]),
            state["rbm"] and RBM.from_state(state["rbm"], config.rbm),
            state["forgetting"] and Forgetting.from_state(state["forgetting"]),
            state["outlived"],
            state.get("slot_rows", np.zeros(1, np.int64)),
        )

    def _count_slots(self, Z: Array) -> None:
        slots = self.predictor.encoder.spare_slots
        if len(slots) and (on := Z.take(slots, axis=1) > 0).any():
            self.add_slot_rows(on.sum(axis=0))


def _train(
    rbm: RBM, forward: ForwardPass, rate_scale: float | None, rng: np.random.Generator
) -> float:
    """Train on every row as published or, with a `rate_scale`, on a sample with longer steps."""
    error, weights = 0.0, forward.rows.weights
    for chunk, some in enumerate(forward.chunks):
        Z = forward.hidden(chunk)[0]
        every = 1 if rate_scale is None else -(-len(Z) // _RBM_SAMPLE_ROWS)
        length = 1 if rate_scale is None else rate_scale * every
        error += len(Z) * rbm.train(Z[::every], rng, weights[some][::every], length)
    return error / len(weights)
