"""The learner of a model: it hands each block to its experts, and keeps their record."""

from collections.abc import Collection
from dataclasses import replace
from typing import Self

import numpy as np

from elmstream.config import ModelConfig
from elmstream.learning.arrays import with_fields
from elmstream.learning.auto.expert import AutoELM
from elmstream.learning.block import Block
from elmstream.learning.elm.memory import Memory
from elmstream.learning.ensemble import sampling
from elmstream.learning.ensemble.background import Background
from elmstream.learning.ensemble.evidence import Evidence
from elmstream.learning.ensemble.members import OTHERS, elm_type
from elmstream.learning.ensemble.predictor import EnsemblePredictor, usable
from elmstream.learning.ensemble.relevance import Relevance
from elmstream.learning.ensemble.scoring import StepScores, as_served
from elmstream.learning.ensemble.totals import Totals
from elmstream.learning.expert import Expert, Predictor, Step
from elmstream.learning.features.staleness import Staleness
from elmstream.learning.features.statistics import TargetStatistics
from elmstream.learning.features.vocabulary import Vocabulary
from elmstream.learning.linear.expert import LinearExpert
from elmstream.learning.linear.features import Features
from elmstream.learning.rows import Rows
from elmstream.learning.trees.expert import TreesExpert
from elmstream.learning.trees.fitting import Fit, fit
from elmstream.state import Array, State

_SAMPLE_ROWS = 1_024


class NotFinite(ArithmeticError):
    """Learning a block left numbers that are not finite. The learner must be discarded."""


class Learner:
    """The same blocks, with the same fits adopted, always give the same state.

    Only a refit makes choices that rounding could change, so a replay passes `may_refit=False`.
    The experts are given a block's fields together with their target `statistics`.
    """

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.elm = elm_type(config)(config)
        self.others: dict[str, Expert] = {
            name: types[0](config) for name, types in OTHERS.items() if getattr(config, name)
        }
        self.rows_seen = 0
        self._statistics = TargetStatistics()
        self._staleness = Staleness()
        self._vocabulary = Vocabulary()
        self._background: Background | None = None
        self._evidence = Evidence()
        self._relevance = Relevance()
        self._totals = Totals()
        self._predictor: EnsemblePredictor | None = None

    @property
    def trees(self) -> TreesExpert | None:
        trees = self.others.get("trees")
        return trees if isinstance(trees, TreesExpert) else None

    def counts(self) -> tuple[Vocabulary, TargetStatistics, Totals]:
        return self._vocabulary, self._statistics, self._totals

    def add_counts(
        self, vocabulary: Vocabulary, statistics: TargetStatistics, totals: Totals
    ) -> None:
        """Take the counts of rows that were reduced elsewhere."""
        self._vocabulary = self._vocabulary.joined(vocabulary)
        self._statistics = self._statistics.added(statistics)
        self._totals, self._predictor = self._totals.joined(totals), None

    def check(self, block: Block) -> None:
        """Raise if the block can't be learned. Nothing changes."""
        self.elm.check(block)

    def learn(self, block: Block, may_refit: bool = True) -> Step:
        """The step's `predicted` is what would have been served, or NaN for a row not scored."""
        try:
            with np.errstate(over="raise", invalid="raise"):
                return self._learn(block, may_refit)
        except (FloatingPointError, np.linalg.LinAlgError) as error:
            raise NotFinite from error

    def refit_is_due(self, rows: int) -> bool:
        """Whether learning so many more rows is likely to refit an expert within the block."""
        trees = self.trees
        return self.elm.refit_is_due(rows) or bool(trees and trees.is_small and trees.is_due(rows))

    def request_fit(self) -> bool:
        """Ask for trees on all rows so far, and fit small ones at once. False if none can be."""
        trees, elm = self.trees, self.elm
        if not (trees and isinstance(elm, AutoELM)):
            return False
        self._predictor = None
        if not trees.ask(self.rows_seen, self._excluded(elm), elm.restarted_at):
            return False
        if trees.request and trees.is_small:
            self.adopt(fit(trees.request, trees.archive.held), inline=True)
        return True

    def adopt(self, new: Fit, inline: bool = False) -> bool:
        """Take newer trees. What earlier trees predicted counts too if none was ever awaited."""
        if not (self.trees and self.trees.adopt(new)):
            return False
        self._predictor, predictor = None, self.trees.predictor()
        if predictor and new.numbers is not None and new.predicted is not None:
            self._evidence.adopt("trees", predictor, new.numbers, new.predicted, keep=inline)
        else:
            self._evidence.forget("trees")
        return True

    def reconfigure(self, config: ModelConfig, like: Block, retired: tuple[int, ...]) -> None:
        """Take the keys that may change. `like` is an empty block with today's fields."""
        self.config, self._predictor, elm = config, None, self.elm
        elm.reconfigure(config)
        starts = config.trees and not self.trees
        if self.trees and not config.trees:
            del self.others["trees"]
            self._evidence.forget("trees")
        elif self.trees:
            self.trees.config = config
        elif config.trees:
            self._start_trees(like)
        if self._totals.lowest is None and elm.memory and like.y.ndim == 2:
            self._totals.note_lowest(elm.memory.rows().y)
        if self._statistics.table:
            retired = tuple(np.flatnonzero(np.isin(self._statistics.sources, retired)).tolist())
        changed = isinstance(elm, AutoELM) and elm.network and elm.retire(retired)
        if self.trees and (changed or self.trees.is_overfull or (starts and self.trees.is_due())):
            self.request_fit()

    def keep_segments(self, stored: Collection[str], like: Block) -> None:
        """Forget segments that are gone. If the ELM has more rows, the archive takes those."""
        trees, memory = self.trees, self.elm.memory
        if trees and trees.keep_segments(stored) and memory and len(trees.archive) < len(memory):
            trees.start_from(*self._remembered(memory, like))

    def predictor(self) -> EnsemblePredictor | None:
        elm, window = self.elm.predictor(), self._evidence.window
        if elm and not self._predictor:
            self._predictor = EnsemblePredictor(
                elm,
                self._other_predictors(),
                usable(self._evidence.blend),
                self._statistics,
                self._vocabulary if self.config.is_ensemble else None,
                self._background,
                self.elm.offsets(),
                None
                if elm.targets.centre is None
                else self._totals.bounds(self.config, elm.outputs),
                self._relevance.of_blend(
                    self._evidence.blend, self.trees.fit.importance if self.trees else None
                ),
                lambda: window.intervals if window else None,
            )
        return self._predictor

    def describe(self) -> dict[str, State]:
        """The experts in use, each with its share of the blend."""
        shares = usable(self._evidence.blend).shares()
        experts: dict[str, State] = {"elm": {}, **{name: {} for name in self._other_predictors()}}
        if self.trees:
            experts["trees"] = self.trees.describe()
        return {name: {"weight": shares.get(name, 0.0), **own} for name, own in experts.items()}

    @property
    def nbytes(self) -> int:
        experts = self.elm.nbytes + sum(expert.nbytes for expert in self.others.values())
        return experts + self._statistics.nbytes + self._evidence.nbytes

    def to_state(self) -> State:
        """The ELM's state, and one more key, which the first release of format 1 ignores."""
        if not (state := self.elm.to_state()):
            return {}
        ensemble = {
            "others": {name: expert.to_state() for name, expert in self.others.items()},
            "statistics": self._statistics.to_state(),
            "staleness": self._staleness.to_state(),
            "vocabulary": self._vocabulary.to_state(),
            "background": self._background and self._background.to_state(),
            "evidence": self._evidence.to_state(),
            "relevance": self._relevance.to_state(),
            "totals": self._totals.to_state(),
        }
        return {**state, "ensemble": ensemble}

    @classmethod
    def from_state(cls, state: State, config: ModelConfig, rows_seen: int) -> Self:
        learner = cls(config)
        learner.elm, learner.rows_seen = elm_type(config).from_state(state, config), rows_seen
        if own := state.get("ensemble"):
            for name in learner.others:
                learner.others[name] = OTHERS[name][0].from_state(own["others"][name], config)
            learner._statistics = TargetStatistics.from_state(own["statistics"])
            learner._staleness = Staleness.from_state(own["staleness"])
            learner._vocabulary = Vocabulary.from_state(own["vocabulary"])
            learner._background = own["background"] and Background.from_state(own["background"])
            learner._evidence = Evidence.from_state(own["evidence"])
            learner._relevance = Relevance.from_state(own["relevance"])
            learner._totals = Totals.from_state(own["totals"])
        return learner

    def _learn(self, block: Block, may_refit: bool) -> Step:
        before, elm, self._predictor = self.predictor(), self.elm, None
        numbers = np.arange(elm.rows, elm.rows + len(block))
        scored = sampling.rows_to_score(numbers, before.tree_splits if before else 0)
        kept = block if block.weights.all() else block[block.weights > 0]
        self.rows_seen += len(block)
        cuts = sampling.steps(elm.rows, len(kept)) if self.config.is_ensemble else [slice(None)]
        known: dict[str, Array] = {}
        if not len(kept):
            step = elm.learn(self._expand(kept), may_refit)
        elif len(cuts) == 1:
            step, known = self._learn_step(kept, may_refit, scored if kept is block else None)
        else:
            step = self._learn_in_steps(kept, cuts, may_refit)
        if before and "trees" in before.others and "trees" not in self._other_predictors():
            self._evidence.forget("trees")  # the classes have become too many for them
        inline = bool(self.trees and self.trees.is_small and self.trees.can_fit())
        if self.trees and self.trees.is_due() and (may_refit or not inline):
            fitted = self.request_fit() and inline
            step = replace(step, refitted=step.refitted or fitted)
        self._predictor = None
        served = (
            as_served(before, block, known if kept is block else {}, scored) if before else None
        )
        return replace(step, predicted=served)

    def _learn_in_steps(self, block: Block, cuts: list[slice], may_refit: bool) -> Step:
        """Refits for growth are put off within a block, and made up for at its end."""
        elm, refitted = self.elm, False
        assert isinstance(elm, AutoELM)
        for rows in cuts:
            some, last = block[rows], rows is cuts[-1]
            if last and refitted:
                elm.refit_if_grown(len(some))
            allowed = may_refit and (last or elm.refit_is_urgent(len(some)))
            step, _ = self._learn_step(some, allowed, np.zeros(len(some), bool))
            refitted |= step.refitted
        return replace(step, refitted=refitted)

    def _learn_step(
        self, raw: Block, may_refit: bool, scored: Array | None
    ) -> tuple[Step, dict[str, Array]]:
        """Return the ELM's step, and what each expert predicted before it, for some rows."""
        elm = self.elm
        old = elm.predictor()
        rescaled = bool(old and self._rescale_stale_ids(raw.X, old.targets.fenced(raw.y)))
        block = self._expand(raw)
        self._totals.add(block)
        relative = replace(block, weights=self._totals.relative(block.weights))
        scores = StepScores(raw, elm.rows, scored, self._evidence, self._totals.shares)
        if self.trees and (trees := self.trees.predictor()) and not rescaled:
            scores.ask_trees(trees, block)
        self._measure_relevance(relative)

        step = elm.learn(block, may_refit)
        if step.refitted or not self._background or self._linear_can_start(block):
            self._fit_to_memory(block)
        if step.reweighting is not None:
            relative = replace(relative, weights=relative.weights * step.reweighting)
        known = self._teach_others(relative, may_refit, scores)
        if new := elm.predictor():
            y = new.targets.fenced(raw.y)
            self._statistics = self._statistics.learned(raw.X, y, relative.weights)
        if step.predicted is None or rescaled:  # then no expert predicted what was served
            return step, {}
        if raw.y.ndim == 1 and not (self.trees or self._other_predictors()):  # nothing to weigh
            return step, {"elm": step.predicted}
        known = {"elm": step.predicted, **known}
        counts = not elm.runs.may_be_sorted(raw.y)  # the blend would favour the last class
        return step, scores.record(relative, known, counts, keep_fields=bool(self.trees))

    def _measure_relevance(self, block: Block) -> None:
        elm = self.elm
        if isinstance(elm, AutoELM) and elm.memory and (old := elm.predictor()):
            online = {**self._other_predictors(), "elm": old}
            online.pop("trees", None)
            totals = self._totals.weights if block.y.ndim == 1 else None
            self._relevance.measure(online, old.targets, block, elm.memory, totals)

    def _teach_others(self, block: Block, may_refit: bool, scores: StepScores) -> dict[str, Array]:
        """Return what they predicted in the course of learning."""
        known = {}
        for name, expert in self.others.items():
            earlier = expert.predictor()
            if (predicted := expert.learn(block, may_refit).predicted) is not None:
                known[name] = predicted
            elif earlier and name != "trees":
                scores.ask(name, earlier, block)
        return known

    def _rescale_stale_ids(self, X: Array, y: Array) -> bool:
        """This comes before the experts learn the rows, so that they never adapt to stale means."""
        if not self._statistics.table or self.config.half_life is None:
            return False
        factor = self._staleness.check(*self._statistics.against_targets(X, y))
        if factor is not None:
            self._statistics = self._statistics.rescaled(factor)
        return factor is not None

    def _expand(self, block: Block) -> Block:
        """Note what is new in the block, and return it with its target statistics."""
        if not self.config.is_ensemble:
            return block
        if len(block):
            self._vocabulary = self._vocabulary.added(block.X, block.categorical)
        ids = self._vocabulary.ids
        # In rows sorted by class, a row's statistics would give its class away.
        can_count = self._statistics.table or not self.elm.runs.may_be_sorted(block.y)
        if self.config.target_statistics and len(ids) and can_count:
            self._statistics = self._statistics.extended(block, ids)
        return self._statistics.block(block)

    def _linear_can_start(self, block: Block) -> bool:
        linear = self.others.get("linear")
        return bool(
            linear and not linear.predictor() and (block.texts or len(self._vocabulary.ids))
        )

    def _fit_to_memory(self, block: Block) -> None:
        """Renew the background and the linear expert's features, as the ELM's layer was."""
        elm, predictor, linear = self.elm, self.elm.predictor(), self.others.get("linear")
        rows = elm.memory.slots[: len(elm.memory)] if elm.memory else Rows.of(block, 0)
        if not predictor or (self._background and not elm.memory and len(rows) < _SAMPLE_ROWS):
            return
        rows = rows.sample(_SAMPLE_ROWS, np.random.default_rng([self.config.seed, elm.rows]))
        X = with_fields(rows.X, block.X.shape[1]).astype(np.float64)
        X[:, list(elm.retired) if isinstance(elm, AutoELM) else []] = np.nan
        own = X[:, self._statistics.raw_places] if self._statistics.table else X
        self._background = Background.of(own, rows.y, rows.weights, predictor.predict(X))
        wanted = linear and (linear.predictor() or self._linear_can_start(block))
        if wanted and isinstance(linear, LinearExpert) and isinstance(elm, AutoELM):
            used = np.ones(X.shape[1], bool)
            used[[*self._excluded(elm), *block.trends]] = False
            features = Features.fit(X, block.categorical, used)
            linear.configure(features, predictor.targets, block.outputs)

    def _start_trees(self, like: Block) -> None:
        """The ELM's memory gives the archive its first rows."""
        self.others["trees"] = trees = TreesExpert(self.config)
        self.others = {name: self.others[name] for name in OTHERS if name in self.others}
        if self.elm.memory:
            rows, count, like = self._remembered(self.elm.memory, like)
            trees.start_from(rows, count, like)
            if not len(self._vocabulary.gaps):
                self._vocabulary = self._vocabulary.added(rows.X, like.categorical)

    def _remembered(self, memory: Memory, like: Block) -> tuple[Rows, int, Block]:
        rows, like = memory.rows(), self._expand(like)
        X, weights = with_fields(rows.X, like.X.shape[1]), rows.weights / rows.weights.mean()
        return replace(rows, X=X, weights=weights), self.elm.rows, like

    def _excluded(self, elm: AutoELM) -> tuple[int, ...]:
        """The fields that no expert reads. Only the ELM leaves out ids."""
        return tuple(
            sorted((set(elm.excluded) - set(self._statistics.id_places)) | set(elm.retired))
        )

    def _other_predictors(self) -> dict[str, Predictor]:
        return {name: own for name, expert in self.others.items() if (own := expert.predictor())}
