"""The ELM as an expert: it scores a block, then updates its network or fits a new one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from elmstream.config import ModelConfig
from elmstream.learning.block import Block
from elmstream.learning.elm.class_runs import ClassRuns
from elmstream.learning.elm.forgetting import Forgetting
from elmstream.learning.elm.memory import Memory
from elmstream.learning.elm.network import ForwardPass, Network
from elmstream.learning.elm.predictor import ELMPredictor
from elmstream.learning.elm.single import Loading, Rounding
from elmstream.learning.expert import Step
from elmstream.learning.features.targets import refuse_absurd
from elmstream.learning.quality.drift import PageHinkley
from elmstream.learning.quality.label_shift import Shift
from elmstream.learning.rows import Rows
from elmstream.state import Array, State


class ELM(ABC):
    """A subclass says when to refit, and how.

    rows          how many it has learned.
    largest       for regression, the largest size of each output so far.
    memory        the rows kept for the next refit.
    new_rounding  makes the readout's `rounding`. Without it, every sum is in float64.
    """

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.rows = 0
        self.largest: Array | None = None
        self.network: Network | None = None
        self.memory: Memory | None = None
        self.runs = ClassRuns()
        self.drift = PageHinkley()
        self.new_rounding: Callable[[], Rounding] | None = Loading if config.is_ensemble else None

    def check(self, block: Block) -> None:
        """Raise if the block can't be learned. Nothing changes."""
        if block.y.ndim == 2:
            refuse_absurd(block.y, block.weights, self.largest)

    def learn(self, block: Block, may_refit: bool) -> Step:
        rows, network = Rows.of(block, self.rows), self.network
        forward, predicted = None, None
        if network:
            if self.new_rounding and not network.readout.rounding:
                network.readout.rounding = self.new_rounding()
            network.widen(block.outputs)
            forward = network.forward(rows) if len(rows) else None
            whole = forward if len(rows) == len(block.y) else None
            p = network.predictor
            predicted = p.finish(whole.scores) if whole else p.predict(block.X)
        if not len(rows):
            return Step(predicted, drift=self.drift.flagged(self.rows))

        rng = np.random.default_rng([self.config.seed, self.rows])
        self._count(rows, block.outputs)
        shift = self._label_shift(forward) if forward else None
        if shift:
            rows = replace(rows, weights=rows.weights * shift.reweighting)
        if forward:
            errors = np.sqrt(np.einsum("ij,ij->i", forward.residuals, forward.residuals))
            self._monitor(rows, self.drift.add(errors, rows.numbers))
        if network and forward and not (may_refit and self.refit_is_due()):
            error = self._update(network, forward, shift, rng)
            if self.memory:
                self.memory.add(rows, rng)
        else:
            self.network = new = self._refit(rows, block, rng)
            if network and not network.predictor.targets.has_scale_of(new.predictor.targets):
                self.drift.restart()
            error = new.reconstruction_error(rows.X[-100:], rng)
        refitted, drift = self.network is not network, self.drift.flagged(self.rows)
        reweighting = shift.reweighting if shift else None
        return Step(predicted, refitted, drift, error, self._unused(rows), reweighting)

    def reconfigure(self, config: ModelConfig) -> None:
        """`half_life` holds from now on. `trees` may make it an ensemble, which rounds its sums."""
        self.config, network = config, self.network
        self.new_rounding = Loading if config.is_ensemble else None
        if network:
            network.readout.rounding = None
        if network and (config.half_life == "auto") != bool(network.forgetting):
            k, s = network.readout.beta.shape
            network.forgetting = None if network.forgetting else Forgetting.empty(k, s, config)
            network.publish()

    def offsets(self) -> Array | None:
        """What to add to the log probabilities for a label shift that is under way."""
        return None

    def predictor(self) -> ELMPredictor | None:
        return self.network.predictor if self.network else None

    def arrays(self) -> dict[str, Array]:
        """W, β and P. Under automatic forgetting, β is the recursion's own, uncorrected."""
        if not self.network:
            return {name: np.zeros((0, 0)) for name in ("W", "beta", "P")}
        predictor, readout = self.network.predictor, self.network.readout
        spread = predictor.targets.spread
        beta = readout.beta * (1 if spread is None else spread)
        return {"W": predictor.layer.W, "beta": beta, "P": readout.P()}

    @property
    def hidden_units(self) -> int | None:
        return self.network.predictor.layer.W.shape[1] if self.network else None

    @property
    def ridge(self) -> float | None:
        return self.network.readout.ridge if self.network else None

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.network, self.memory) if part)

    def to_state(self) -> State:
        if not self.network:
            return {}
        runs = {"runs": self.runs.counts, "last": self.runs.last}
        return {
            "rows": self.rows,
            "largest": self.largest,
            "network": self.network.to_state(),
            "memory": self.memory and self.memory.to_state(),
            "schedule": self._schedule_state() | runs,
            "drift": self.drift.to_state(),
        }

    @classmethod
    def from_state(cls, state: State, config: ModelConfig) -> Self:
        elm = cls(config)
        if state:
            elm.rows, elm.largest = state["rows"], state["largest"]
            elm.network = Network.from_state(state["network"], config)
            elm.memory = state["memory"] and Memory.from_state(state["memory"])
            elm.runs = ClassRuns(state["schedule"]["runs"], state["schedule"]["last"])
            elm.drift = PageHinkley.from_state(state["drift"])
            elm._load_schedule(state["schedule"])
        return elm

    @property
    @abstractmethod
    def warming_up(self) -> bool: ...

    @abstractmethod
    def refit_is_due(self, more_rows: int = 0) -> bool:
        """Whether a refit is due, or will be with so many more rows."""

    @abstractmethod
    def _refit(self, new: Rows, block: Block, rng: np.random.Generator) -> Network:
        """Return a network fitted to the memory and the `new` rows, which the memory takes in."""

    @abstractmethod
    def _schedule_state(self) -> State: ...

    @abstractmethod
    def _load_schedule(self, state: State) -> None: ...

    def _monitor(self, rows: Rows, alarm: int | None) -> None:
        """Is given the rows before they are learned, and the first that raised a drift alarm."""
        return

    def _rbm_rate_scale(self) -> float | None:
        """None trains the RBM as published."""
        return None

    def _label_shift(self, forward: ForwardPass) -> Shift | None:
        """The shift in the classes' shares that these rows show, if the ELM looks for one."""
        return None

    def _unused(self, rows: Rows) -> tuple[int, ...]:
        """The fields that vary in these rows, and that will never be read."""
        return ()

    def _count(self, rows: Rows, outputs: int) -> None:
        self.rows += len(rows)
        if rows.y.ndim == 1:
            self.runs.add(rows.y, outputs)
        else:
            largest = np.abs(rows.y).max(axis=0)
            self.largest = np.maximum(largest, 0 if self.largest is None else self.largest)

    def _update(
        self, network: Network, forward: ForwardPass, shift: Shift | None, rng: np.random.Generator
    ) -> float | None:
        half_life = self.config.fixed_half_life
        recurring = self.runs.recurring(forward.rows.y) if network.forgetting else None
        return network.learn(forward, half_life, self._rbm_rate_scale(), recurring, shift, rng)
