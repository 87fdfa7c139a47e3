"""Predicting through LightGBM's C API. Its Python wrapper adds 0.1 ms a call, under the GIL."""

import weakref
from ctypes import byref, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from elmstream.state import Array

# From LightGBM's c_api.h.
_FLOAT32, _ROW_MAJOR = 0, 1
_RAW_SCORES_OF_ALL_ROUNDS = 1, 0, -1
_SETTINGS = b"num_threads=1"


class Booster:
    """Any thread may use it, as it always runs all its rounds: LightGBM shares that setting."""

    def __init__(self, model_file: str, inputs: int, outputs: int) -> None:
        import lightgbm.basic  # it takes a second, and many processes never need it

        self._library = library = lightgbm.basic._LIB  # type: ignore[attr-defined]
        self._shape, self._model, self._one_row = (inputs, outputs), c_void_p(), c_void_p()
        # At exit, a thread may still be predicting.
        weakref.finalize(self, _free, library, self._model, self._one_row).atexit = False
        loaded = byref(c_int()), byref(self._model)
        self._check(library.LGBM_BoosterLoadModelFromString(model_file.encode(), *loaded))
        plan = *_RAW_SCORES_OF_ALL_ROUNDS, _FLOAT32, inputs, _SETTINGS, byref(self._one_row)
        self._check(library.LGBM_BoosterPredictForMatSingleRowFastInit(self._model, *plan))

    def scores(self, T: Array) -> Array:
        """Return n×outputs sums of the trees, for n×inputs."""
        inputs, outputs = self._shape
        T = np.ascontiguousarray(T, np.float32).reshape(len(T), inputs)  # C checks no size
        scores = np.empty((len(T), outputs))
        rows, out = c_void_p(T.ctypes.data), (byref(c_int64()), c_void_p(scores.ctypes.data))
        if len(T) == 1:
            status = self._library.LGBM_BoosterPredictForMatSingleRowFast(self._one_row, rows, *out)
        else:
            plan = _FLOAT32, *T.shape, _ROW_MAJOR, *_RAW_SCORES_OF_ALL_ROUNDS, _SETTINGS
            status = self._library.LGBM_BoosterPredictForMat(self._model, rows, *plan, *out)
        self._check(status)
        return scores

    def __deepcopy__(self, memo: Any) -> "Booster":
        return self

    def _check(self, status: int) -> None:
        if status:
            raise RuntimeError(self._library.LGBM_GetLastError().decode())


def _free(library: Any, model: c_void_p, one_row: c_void_p) -> None:
    library.LGBM_FastConfigFree(one_row)
    library.LGBM_BoosterFree(model)
