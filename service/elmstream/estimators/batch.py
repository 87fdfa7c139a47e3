"""Internal. How `fit` turns a whole table into a stream of blocks."""

import zlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from elmstream.config import ModelConfig
from elmstream.model.batch import LabelledBatch
from elmstream.state import Array

BLOCK_ROWS = 1_000
# Whole weights count rows. They are written out as copies while that makes few enough.
MOST_COPIES = 10_000


def batches_of(table: LabelledBatch, config: ModelConfig) -> Iterator[LabelledBatch]:
    """The first block fills the memory, so that the hidden layer is fitted on as much as can be.

    A table's order means nothing, and is often by class, which a stream would take for drift. So
    the rows are sorted by their values and then shuffled: any order gives the same model.
    """
    block = table.block
    rows, weights = np.arange(table.rows), block.weights
    if config.fixed_half_life is None:
        if not (weights % 1).any() and weights.sum() <= max(table.rows, MOST_COPIES):
            rows, weights = np.repeat(rows, weights.astype(np.intp)), np.ones(table.rows)
        table = _with_sorted_classes(table)
        block = table.block
        texts = [
            [zlib.crc32(text.encode(errors="replace")) for text in own]
            for own in block.texts.values()
        ]
        values = np.column_stack([block.X, block.y, weights, *texts])[rows]
        rows = rows[_by_value(values)]
        np.random.default_rng(config.seed).shuffle(rows)
    first = config.memory_rows
    for part in np.split(rows, range(first, len(rows), BLOCK_ROWS)):
        yield replace(table, block=replace(block[part], weights=weights[part]))


def _by_value(values: Array) -> Array:
    """Any fixed order will do, so whole rows are compared as bytes."""
    values = np.ascontiguousarray(values)
    return np.argsort(values.view(f"S{values.strides[0]}").ravel())


def _with_sorted_classes(table: LabelledBatch) -> LabelledBatch:
    """Classes are numbered as they are met, which would let the order of the rows back in."""
    schema, block = table.schema, table.block
    if schema.task != "classification":
        return table
    order = schema.class_order
    targets = replace(schema.targets, classes=tuple(schema.classes[index] for index in order))
    block = replace(block, y=np.argsort(order)[block.y])
    return replace(table, schema=replace(schema, targets=targets), block=block)
