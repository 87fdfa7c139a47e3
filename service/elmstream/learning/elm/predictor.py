"""What it takes to predict, as it stood after one block. Immutable, so any thread may use it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from elmstream.learning.arrays import chunks, padded
from elmstream.learning.block import NO_TEXTS, Texts
from elmstream.learning.elm.layer import Layer, tiles
from elmstream.learning.expert import Part, identity
from elmstream.learning.features.encoder import Encoder
from elmstream.learning.features.targets import Targets
from elmstream.learning.quality import calibration
from elmstream.state import Array, State


@dataclass(frozen=True)
class ELMPredictor:
    """`beta` is k×s float32, and `curve` is the calibration's.

    `sensitivity` is how far each field moves the scores, where that is measured.
    `trained_slots` are the encoder's spare slots of which rows have been learned since the refit.
    """

    encoder: Encoder
    targets: Targets
    layer: Layer
    beta: Array
    curve: Array
    sensitivity: Array | None = None
    trained_slots: tuple[int, ...] = ()

    def predict(self, X: Array, texts: Texts = NO_TEXTS) -> Array:
        """Return n×s class probabilities or values for n×f fields."""
        parts = [
            self.finish(self._scores(self._inputs(X[rows])))
            for rows in chunks(len(X), 8 * (self.encoder.width + self.outputs))
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def finish(self, scores: Array) -> Array:
        """Turn the readout's scores into probabilities or values."""
        if not np.isfinite(scores).all():
            scores = np.nan_to_num(scores, posinf=1e30, neginf=-1e30)
        if self.targets.centre is None:
            return calibration.probabilities(scores, self.curve)
        return self.targets.decode(scores)

    def intervals(self, values: Array, level: float) -> tuple[Array, Array]:
        """Return the ends of the intervals that hold the truth with probability `level`."""
        below, above = calibration.margins(self.curve, level)
        return values + below, values + above

    def relevance(self, fields: int) -> Array:
        """The sensitivity, or else Σ|β·w| over a field's inputs, the units and the outputs."""
        if self.sensitivity is not None:
            return padded(self.sensitivity[None], fields)[0, :fields]
        by_input = self.layer.input_importance(np.abs(self.beta).sum(axis=1, dtype=np.float64))
        by_input[len(self.encoder.numbers) :] *= self.encoder.indicator_spreads()
        return np.bincount(self.encoder.fields, by_input, fields)[:fields].astype(np.float64)

    @property
    def outputs(self) -> int:
        return int(self.beta.shape[1])

    @property
    def nbytes(self) -> int:
        return self.encoder.nbytes + self.layer.nbytes + self.beta.nbytes + self.curve.nbytes

    def fixed_state(self) -> State:
        """What changes only at a refit."""
        return {
            "encoder": self.encoder.to_state(),
            "targets": self.targets.to_state(),
            "layer": self.layer.fixed_state(),
            **({"trained_slots": self.trained_slots} if self.trained_slots else {}),
        }

    def moving_state(self) -> State:
        W = self.layer.W[:, : self.layer.rbm_units]
        return {"W": W, "beta": self.beta, "curve": self.curve, "measured": self.sensitivity}

    def parts(self) -> dict[str, Part]:
        revision = identity(self.targets), self.trained_slots  # each refit makes new targets
        return {"fixed": Part(revision, lambda: {"predictor": self.fixed_state()})}

    @classmethod
    def from_state(cls, fixed: State, moving: State) -> Self:
        encoder, targets = (
            Encoder.from_state(fixed["encoder"]),
            Targets.from_state(fixed["targets"]),
        )
        layer = Layer.from_state(fixed["layer"], moving["W"])
        beta, curve, sensitivity = moving["beta"], moving["curve"], moving["measured"]
        trained = tuple(fixed.get("trained_slots", ()))
        return cls(encoder, targets, layer, beta, curve, sensitivity, trained)

    @classmethod
    def load(cls, moving: State, parts: Mapping[str, State], previous: Self | None) -> Self:
        if "fixed" in parts or previous is None:
            return cls.from_state(parts["fixed"]["predictor"], moving)
        layer = previous.layer.with_rbm_weights(moving["W"])
        beta, curve, sensitivity = moving["beta"], moving["curve"], moving["measured"]
        return replace(previous, layer=layer, beta=beta, curve=curve, sensitivity=sensitivity)

    def in_double(self) -> Self:
        """In float32, a prediction's last digit depends on the rows that come with it."""
        layer = replace(self.layer, W=self.layer.W.astype(np.float64))
        return replace(self, layer=layer, beta=self.beta.astype(np.float64))

    def _scores(self, Z: Array) -> Array:
        scores = np.empty((len(Z), self.outputs), self.beta.dtype)
        for rows in tiles(self.layer.W, len(Z)):
            np.matmul(self.layer(Z[rows]), self.beta, out=scores[rows])
        return scores

    def _inputs(self, X: Array) -> Array:
        """An input that was off in every row learned would act as an extreme value."""
        Z, slots = self.encoder(X), self.encoder.spare_slots
        if len(slots):
            untrained = np.setdiff1d(slots, self.trained_slots) if self.trained_slots else slots
            self.encoder.neutralise(Z, untrained)
        return Z
