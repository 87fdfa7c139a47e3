"""Boosted trees as plain arrays.

LightGBM's parser trusts its input, and a snapshot can come from anywhere. So its model files are
never stored: the arrays are checked, and a model file is written from them to predict with.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np

from elmstream.learning.trees.booster import Booster
from elmstream.state import Array, State

MOST_LEAVES = 255
MOST_TREES = 4_000
_MOST_INPUTS = 2**17
# Bits of LightGBM's `decision_type`. The two above them say what counts as missing.
_CATEGORICAL = 1
_DECISIONS = 12
# LightGBM takes each row through all the trees. So each booster has only a cacheful of them.
_CACHED_LEAVES = 40_000
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Forest:
    """Tree i adds to output i modulo `outputs`. Its splits and leaves follow those of tree i − 1.

    leaves      for each tree, how many it has. It has one split fewer.
    splits_on   for each split, the input that it tests, and in `decisions` how.
    thresholds  for each split: a row goes left if its input is at most this.
    sets        for each split on a category, 64 bits: the indices that go left.
    children    2×splits: a later split of the tree, or −1 − a leaf.
    values      for each leaf.
    """

    inputs: int
    outputs: int
    leaves: Array
    splits_on: Array
    decisions: Array
    thresholds: Array
    sets: Array
    children: Array
    values: Array

    @classmethod
    def from_lightgbm(cls, text: str, inputs: int, outputs: int) -> Self:
        """From the model file of a booster that this process has just trained."""
        blocks = text.partition("\nend of trees")[0].split("\nTree=")[1:]
        trees = [
            dict(line.split("=") for line in block.split("\n")[1:] if line) for block in blocks
        ]

        def column(key: str, dtype: Any) -> Array:
            return np.array(" ".join(tree.get(key, "") for tree in trees).split(), dtype)

        exact = column("threshold", np.float64).clip(-_LARGEST, _LARGEST)
        rounded = exact.astype(np.float32)
        # Rounded down, a threshold sends every float32 the way that the exact one does.
        thresholds = np.nextafter(rounded, np.float32(-np.inf), rounded, where=rounded > exact)
        return cls(
            inputs,
            outputs,
            column("num_leaves", np.int32),
            column("split_feature", np.int32),
            column("decision_type", np.uint8),
            thresholds,
            np.array([each for tree in trees for each in _sets(tree)], np.uint64),
            np.stack([column("left_child", np.int16), column("right_child", np.int16)]),
            column("leaf_value", np.float64).astype(np.float32),
        )

    def scores(self, T: Array) -> Array:
        """Return n×outputs sums of the trees, for n×inputs float32."""
        return np.asarray(sum(booster.scores(T) for booster in self.boosters))

    @cached_property
    def boosters(self) -> list[Booster]:
        trees = self._trees_as_text()
        step = self.outputs * (_CACHED_LEAVES * len(trees) // self.outputs // len(self.values) + 1)
        groups = (trees[first : first + step] for first in range(0, len(trees), step))
        return [Booster(self._model_file(group), self.inputs, self.outputs) for group in groups]

    @cached_property
    def cost(self) -> float:
        """About how many splits a row passes."""
        return float(1.5 * np.log2(self.leaves).sum())

    @property
    def nbytes(self) -> int:
        """Nearly all of it is LightGBM's own copy."""
        return 100 * len(self.values)

    def to_state(self) -> State:
        return {
            "inputs": self.inputs,
            "outputs": self.outputs,
            "leaves": self.leaves,
            "splits_on": self.splits_on,
            "decisions": self.decisions,
            "thresholds": self.thresholds,
            "sets": self.sets,
            "children": self.children,
            "values": self.values,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        keys = ("leaves", "splits_on", "decisions", "thresholds", "sets", "children", "values")
        forest = cls(int(state["inputs"]), int(state["outputs"]), *(state[key] for key in keys))
        if not (forest._has_proper_shapes() and forest._has_proper_links()):
            raise ValueError("its trees are malformed")
        return forest

    def _has_proper_shapes(self) -> bool:
        trees, leaves = len(self.leaves), int(self.leaves.sum())
        splits = leaves - trees
        arrays = (
            (self.leaves, np.int32, (trees,)),
            (self.splits_on, np.int32, (splits,)),
            (self.decisions, np.uint8, (splits,)),
            (self.thresholds, np.float32, (splits,)),
            (self.children, np.int16, (2, splits)),
            (self.values, np.float32, (leaves,)),
        )
        return bool(
            all(array.dtype == dtype and array.shape == shape for array, dtype, shape in arrays)
            and 0 < self.inputs <= _MOST_INPUTS
            and 0 < self.outputs <= trees <= 2 * MOST_TREES
            and trees % self.outputs == 0
            and self.sets.dtype == np.uint64
            and self.sets.shape == (np.count_nonzero(self.decisions & _CATEGORICAL),)
            and ((self.leaves > 0) & (self.leaves <= MOST_LEAVES)).all()
            and ((self.splits_on >= 0) & (self.splits_on < self.inputs)).all()
            and (self.decisions < _DECISIONS).all()
            and np.isfinite(self.thresholds).all()
            and np.isfinite(self.values).all()
        )

    def _has_proper_links(self) -> bool:
        """Every path leads down to a leaf of its own tree, and no node has two parents."""
        splits = self.leaves - 1
        first = (np.cumsum(splits) - splits).repeat(splits)
        own, count = np.arange(len(first)) - first, splits.repeat(splits)
        children = self.children.astype(np.int64)
        below = np.where(
            children < 0, -1 - children <= count, (own < children) & (children < count)
        )
        nodes = 2 * (MOST_LEAVES + 1) * first + children
        return bool(below.all() and np.diff(np.sort(nodes, axis=None)).all())

    def _model_file(self, trees: list[str]) -> str:
        names = " ".join(f"x{at}" for at in range(self.inputs))
        lines = [
            f"tree\nversion=v4\nnum_class={self.outputs}\nnum_tree_per_iteration={self.outputs}",
            f"label_index=0\nmax_feature_idx={self.inputs - 1}\nfeature_names={names}",
            f"feature_infos={' '.join(['none'] * self.inputs)}\n",
        ]
        lines += [f"Tree={number}\n{tree}\n\n" for number, tree in enumerate(trees)]
        return "\n".join([*lines, "end of trees\n"])

    def _trees_as_text(self) -> list[str]:
        trees, split, leaf, first_set = [], 0, 0, 0
        for leaves in self.leaves.tolist():
            splits = slice(split, split + leaves - 1)
            coded = (self.decisions[splits] & _CATEGORICAL).astype(bool)
            sets = self.sets[first_set : first_set + np.count_nonzero(coded)]
            arrays = {
                "split_feature": self.splits_on[splits],
                "threshold": np.where(coded, np.cumsum(coded) - 1, self.thresholds[splits]),
                "decision_type": self.decisions[splits],
                "left_child": self.children[0, splits],
                "right_child": self.children[1, splits],
                "leaf_value": self.values[leaf : leaf + leaves],
                "cat_boundaries": 2 * np.arange(len(sets) + 1),
                "cat_threshold": sets.astype("<u8").view("<u4"),
            }
            lines = (f"{key}={_spaced(values)}" for key, values in arrays.items())
            trees.append("\n".join([f"num_leaves={leaves}\nnum_cat={len(sets)}", *lines]))
            split, leaf, first_set = splits.stop, leaf + leaves, first_set + len(sets)
        return trees


def _sets(tree: dict[str, str]) -> list[int]:
    """LightGBM writes each set as one or two 32-bit words, and names it in the threshold."""
    if "cat_threshold" not in tree:
        return []
    words, starts = (
        list(map(int, tree[key].split())) for key in ("cat_threshold", "cat_boundaries")
    )
    splits = zip(tree["decision_type"].split(), tree["threshold"].split(), strict=True)
    places = [int(threshold) for decision, threshold in splits if int(decision) & _CATEGORICAL]
    return [
        sum(word << 32 * at for at, word in enumerate(words[starts[place] : starts[place + 1]]))
        for place in places
    ]


def _spaced(values: Array) -> str:
    """Ten times as fast as joining their strings."""
    return msgspec.json.encode(values.tolist())[1:-1].decode().replace(",", " ")
