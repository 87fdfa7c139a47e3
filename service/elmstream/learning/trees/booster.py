"""Predicting through LightGBM's C API. Its Python wrapper adds 0.1 ms a call, under the GIL."""

import ctypes
import weakref
from typing import Any

import numpy as np

from elmstream.state import Array

# From LightGBM's c_api.h.
_FLOAT32, _ROW_MAJOR, _RAW_SCORE, _ALL_ROUNDS = 0, 1, 1, -1


class Booster:
    """Any thread may use it, as it always runs all its rounds: LightGBM shares that setting."""

    def __init__(self, model_file: str, outputs: int) -> None:
        import lightgbm.basic  # it takes a second, and many processes never need it

        self._library: Any = lightgbm.basic._LIB  # type: ignore[attr-defined]
        self._handle, self._outputs, rounds = ctypes.c_void_p(), outputs, ctypes.c_int()
        self._check(
            self._library.LGBM_BoosterLoadModelFromString(
                model_file.encode(), ctypes.byref(rounds), ctypes.byref(self._handle)
            )
        )
        # At exit, a thread may still be predicting.
        weakref.finalize(self, self._library.LGBM_BoosterFree, self._handle).atexit = False

    def scores(self, T: Array) -> Array:
        """Return n×outputs sums of the trees."""
        T, scores = np.ascontiguousarray(T, np.float32), np.empty((len(T), self._outputs))
        self._check(
            self._library.LGBM_BoosterPredictForMat(
                *(self._handle, ctypes.c_void_p(T.ctypes.data), _FLOAT32, *T.shape, _ROW_MAJOR),
                *(_RAW_SCORE, 0, _ALL_ROUNDS, b"num_threads=1"),
                *(ctypes.byref(ctypes.c_int64()), ctypes.c_void_p(scores.ctypes.data)),
            )
        )
        return scores

    def _check(self, status: int) -> None:
        if status:
            raise RuntimeError(self._library.LGBM_GetLastError().decode())
