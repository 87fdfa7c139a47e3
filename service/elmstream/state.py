"""Internal. State as plain data: nested dicts and lists of JSON values and numeric arrays."""

import math
import struct
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

State = dict[str, Any]
Array = NDArray[Any]

_ARRAY = "$array"
_LENGTH = struct.Struct("<Q")
_ALIGN = 8


def split_arrays(state: State) -> tuple[Any, list[Array]]:
    """Return the state with each array replaced by its place in a list, and that list."""
    arrays: list[Array] = []
    return _without_arrays(state, arrays), arrays


def join_arrays(tree: Any, arrays: list[Array]) -> Any:
    """Undo `split_arrays`."""
    if isinstance(tree, dict):
        # A user's column may be called "$array", but its value is never a whole number.
        if len(tree) == 1 and type(tree.get(_ARRAY)) is int:
            return arrays[tree[_ARRAY]]
        return {key: join_arrays(item, arrays) for key, item in tree.items()}
    if isinstance(tree, list):
        return [join_arrays(item, arrays) for item in tree]
    return tree


def pack(state: State) -> bytes:
    """Write a JSON header and then the arrays' raw bytes, each aligned to 8."""
    tree, arrays = split_arrays(state)
    layouts = [(a.dtype.str, a.shape, _order(a)) for a in arrays]
    header = msgspec.json.encode([tree, layouts])
    parts: list[Any] = [_LENGTH.pack(len(header)), header, bytes(-len(header) % _ALIGN)]
    for array in arrays:
        parts += [array.ravel(_order(array)).data, bytes(-array.nbytes % _ALIGN)]
    return b"".join(parts)


def unpack(data: bytes) -> State:
    """Undo `pack`. The arrays are writable copies, in the memory order they had."""
    (length,) = _LENGTH.unpack_from(data)
    tree, layouts = msgspec.json.decode(data[_LENGTH.size : _LENGTH.size + length])
    start = _LENGTH.size + length + -length % _ALIGN
    state: State = join_arrays(tree, list(_read_arrays(data, start, layouts)))
    return state


def narrow(values: Array) -> Array:
    """Return float64 `values` in the smallest type that holds every one exactly."""
    sample = values.ravel("K")[:64]
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.int16, np.float32):
            gaps = dtype is np.float32
            if np.array_equal(sample.astype(dtype), sample, equal_nan=gaps):
                smaller = values.astype(dtype)
                if np.array_equal(smaller, values, equal_nan=gaps):
                    return smaller
    return values


def _without_arrays(value: Any, arrays: list[Array]) -> Any:
    """Not a closure, which would refer to itself and keep the arrays until a collection."""
    if isinstance(value, dict):
        return {key: _without_arrays(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_arrays(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {_ARRAY: len(arrays) - 1}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("JSON would turn a non-finite number into null; store it in an array.")
    return value


def _order(array: Array) -> Any:
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"


def _read_arrays(data: bytes, offset: int, layouts: list[Any]) -> Iterator[Array]:
    for dtype, shape, order in layouts:
        flat = np.frombuffer(data, dtype, math.prod(shape), offset)
        offset += flat.nbytes + -flat.nbytes % _ALIGN
        yield flat.copy().reshape(shape, order=order)
