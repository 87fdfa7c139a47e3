"""`auto`'s ELM: it refits as its memory fills, and again after drift or a covariate shift."""

from dataclasses import replace

import numpy as np

from elmstream.config import ModelConfig
from elmstream.learning.auto import horizon, refit, trend
from elmstream.learning.auto.schedule import SHIFT_ROWS, Schedule, has_shifted
from elmstream.learning.auto.sensitivity import sensitivity
from elmstream.learning.auto.trial import Trial
from elmstream.learning.block import Block
from elmstream.learning.elm.expert import ELM
from elmstream.learning.elm.memory import Memory
from elmstream.learning.elm.network import ForwardPass, Network
from elmstream.learning.quality import label_shift
from elmstream.learning.quality.label_shift import LabelShift, Shift
from elmstream.learning.rows import Rows
from elmstream.state import Array, State

# The memory keeps fewer than `memory_rows` rows where they would hold more cells than this.
_MEMORY_CELLS = 2**24
# The RBM's learning rate is scaled by this number over the rows learned, down to the floor.
_RBM_ROWS = 20
_RBM_FLOOR = 1e-4
# Before this, the probabilities are too rough to show a label shift.
_ROWS_FOR_LABEL_SHIFT = 500


class AutoELM(ELM):
    """`restarted_at` is the first row of those that the memory last started again from."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.schedule = Schedule()
        self.label_shift = LabelShift()
        self.retired: tuple[int, ...] = ()
        self.restarted_at = 0
        self._refitted_at = 0  # only read within the block that sets it

    @property
    def warming_up(self) -> bool:
        """It never stops refitting, so this only tells that the rows are still few."""
        return self.rows < self.config.warmup_rows

    @property
    def excluded(self) -> tuple[int, ...]:
        """The fields that it doesn't read: retired ones, ids, and times that don't help."""
        chosen = self.network.predictor.encoder.excluded if self.network else ()
        return tuple(sorted({*chosen, *self.retired}))

    def retire(self, fields: tuple[int, ...]) -> bool:
        """The next block refits the network without them. Return whether any is new."""
        if fields == self.retired:
            return False
        self.retired, self.schedule.grow_at = fields, self.rows
        return True

    def refit_is_urgent(self, more_rows: int) -> bool:
        """Whether a refit can't wait for the end of a large block."""
        rows, due = self.rows + more_rows, self.schedule.grow_at
        filling = self.memory and self.memory.offered + more_rows >= self.memory.capacity
        overdue = due is not None and (bool(filling) or rows >= 2 * due)
        return overdue or self.schedule.has_changed(rows)

    def refit_if_grown(self, more_rows: int) -> None:
        """Have the next rows refit the network, unless it was fitted on nearly as many."""
        grown = self.rows + more_rows > 1.1 * self._refitted_at
        if grown and self.schedule.grow_at is not None:
            self.schedule.grow_at = self.rows

    def refit_is_due(self, more_rows: int = 0) -> bool:
        rows = self.rows + more_rows
        return self.schedule.has_grown(rows) or self.schedule.has_changed(rows)

    def offsets(self) -> Array | None:
        return self.label_shift.offsets() if self.config.half_life == "auto" else None

    def _label_shift(self, forward: ForwardPass) -> Shift | None:
        network, rows = self.network, forward.rows
        suitable = rows.y.ndim == 1 and forward.Y.shape[1] <= label_shift.MOST_CLASSES
        if not (network and network.forgetting and suitable):
            self.label_shift.restart()
            return None
        if self.rows < _ROWS_FOR_LABEL_SHIFT:
            return None
        totals = network.readout.B[-1]  # the last unit is constant, so this is each class's weight
        counted = self.runs.recurring(rows.y)
        return self.label_shift.update(forward.scores, rows.y, counted, totals, network.calibration)

    def _monitor(self, rows: Rows, alarm: int | None) -> None:
        schedule = self.schedule
        if not (self.network and self.memory):
            return
        schedule.note_change(alarm)
        if schedule.change_at is None and self.rows >= schedule.checked_at + SHIFT_ROWS:
            schedule.checked_at = self.rows
            newest = self.memory.newest(max(SHIFT_ROWS - len(rows), 0)) + rows[-SHIFT_ROWS:]
            if has_shifted(self.network.predictor.encoder, newest.X):
                schedule.note_change(self.rows - SHIFT_ROWS // 2)

    def _rbm_rate_scale(self) -> float:
        return max(min(_RBM_ROWS / self.rows, 0.1), _RBM_FLOOR)

    def _refit(self, new: Rows, block: Block, rng: np.random.Generator) -> Network:
        config, schedule, memory, old = self.config, self.schedule, self.memory, self.network
        rows = memory.rows() + new if memory else new
        copies = memory.copies(len(new)) if memory else np.ones(len(new))
        # An id's statistics say more than indicators of its commonest values, in far fewer inputs.
        trial = Trial(config.scale, block.categorical, (*self.retired, *block.ids), config.seed)
        excluded = trend.fields_to_exclude(rows, block, trial)
        if old and schedule.has_changed(self.rows):
            revised = self._still_valid(rows, old, replace(trial, excluded=excluded), rng)
            if revised is not rows:
                rows, copies, memory = revised, np.ones(len(revised)), None
            schedule.adapted(self.rows, settled=memory is None)
            self.drift.restart()

        if memory:
            memory.add(new, rng)
        else:
            room = max(_MEMORY_CELLS // max(rows.X.shape[1], 1), 1)
            memory = self.memory = Memory.holding(rows, min(config.memory_rows, room), rng)
        schedule.refitted(self.rows, len(rows), memory.capacity)
        self._refitted_at = self.rows
        network = refit.refit(config, rows, copies, block, excluded, old, rng)
        # Far wider targets may be a glitch or half of a change. The error won't rise again to
        # show which, so another refit is scheduled.
        wider = old and network.predictor.targets.is_far_wider_than(old.predictor.targets)
        if wider and schedule.adapted_at:
            schedule.change_at = self.rows
        measured = sensitivity(network.predictor, memory.slots.X[: len(memory)], rng)
        network.predictor = replace(network.predictor, sensitivity=measured)
        return network

    def _still_valid(
        self, rows: Rows, network: Network, trial: Trial, rng: np.random.Generator
    ) -> Rows:
        """The rows to learn from after a change: `rows` itself, unless the older ones mislead."""
        since = max(self.schedule.change_at or 0, self.rows - horizon.MOST_ROWS)
        newer = rows[rows.numbers >= since]
        if self.config.half_life != "auto" or not self.runs.is_mixed(newer.y):
            return rows
        revised = horizon.revised(rows, newer, network.predictor.encoder, trial, rng)
        if revised is not rows:
            network.predates_drift = revised is newer
        if revised is newer:
            self.restarted_at = since
        return revised

    def _schedule_state(self) -> State:
        return self.schedule.to_state()

    def _load_schedule(self, state: State) -> None:
        self.schedule = Schedule.from_state(state)

    def to_state(self) -> State:
        if not self.network:
            return {}
        return super().to_state() | {
            "label_shift": self.label_shift.to_state(),
            "retired": self.retired,
            "restarted_at": self.restarted_at,
        }

    @classmethod
    def from_state(cls, state: State, config: ModelConfig) -> "AutoELM":
        elm = super().from_state(state, config)
        if "label_shift" in state:  # format 1 as first released has none of these
            elm.label_shift = LabelShift.from_state(state["label_shift"])
            elm.retired, elm.restarted_at = tuple(state["retired"]), state["restarted_at"]
        return elm
