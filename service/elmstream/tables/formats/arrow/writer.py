"""Rows held in Python, as the Arrow table that a client sends."""

from typing import Any

import numpy as np
import pyarrow as pa

from elmstream.state import Array
from elmstream.tables.formats.arrow.reader import RECORDS, WEIGHTS_COLUMN, Y_COLUMN
from elmstream.tables.formats.python_reader import from_python
from elmstream.tables.table import NO_LIMITS
from elmstream.tables.values.cells import EXACT_BELOW, Cells, as_text


def to_arrow(X: Any, y: Any = None, weights: Any = None) -> Any:
    """Return a table that the service reads as `from_python` reads the arguments."""
    body = from_python(X, y, weights, NO_LIMITS)
    table = body.table
    names = list(table.names or [""] * table.width)
    arrays = []
    for position, numbers in enumerate(np.ascontiguousarray(table.numbers.T)):
        exact = position not in table.non_numeric and not (np.abs(numbers) >= EXACT_BELOW).any()
        arrays.append(_from_numbers(numbers) if exact else _from_cells(table.cells(position)))
    for name, values in ((Y_COLUMN, body.y), (WEIGHTS_COLUMN, body.weights)):
        if values is not None:
            names.append(name)
            arrays.append(_from_values(name, values))
    return pa.Table.from_arrays(arrays, names, metadata=RECORDS if table.keys else None)


def to_stream(table: Any) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue().to_pybytes())


def _from_numbers(numbers: Array) -> Any:
    """Whole numbers go as integers, so that classes come back as integers."""
    whole = numbers[0].is_integer() and np.array_equal(numbers, np.rint(numbers))
    return pa.array(numbers.astype(np.int64) if whole else numbers)


def _from_values(name: str, values: Any) -> Any:
    if not isinstance(values, np.ndarray):
        return _from_cells(Cells.of(name, values))
    flat = pa.array(values.astype(values.dtype.newbyteorder("=")).ravel())
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _from_cells(cells: Cells) -> Any:
    kinds = set(map(type, cells.values)) - {type(None)}
    if len(kinds) <= 1 or kinds == {int, float}:
        try:
            return pa.array(cells.values).take(cells.index)
        except (pa.ArrowException, OverflowError):
            pass
    # An Arrow column has one type, and text can stand for every scalar.
    texts = [None if cell is None else as_text(cell) for cell in cells.scalars()]
    return pa.array(texts, pa.string()).take(cells.index)
