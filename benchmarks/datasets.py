"""The public data sets, read from a folder that holds `catalog.json` and one gzip CSV a set.

Each CSV has a header, and the target last. Parsed sets are cached in the user's cache folder.
"""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow import csv

from elmstream.state import Array, State, narrow, pack, unpack


@dataclass(frozen=True)
class Dataset:
    """n rows of f raw fields, in file order.

    X  n×f, in the smallest type that is exact. NaN is a missing value; text is coded from 0.
    y  n class indices, or n×1 regression targets.
    """

    name: str
    X: Array
    y: Array
    columns: tuple[str, ...]
    categorical: tuple[bool, ...]
    outputs: int
    train_rows: int | None = None
    random_train_rows: int | None = None

    @property
    def regression(self) -> bool:
        return self.y.ndim == 2

    def take(self, rows: Array | slice) -> Self:
        return replace(self, X=self.X[rows], y=self.y[rows])

    def with_noise(self, count: int, seed: int) -> Self:
        """Add `count` columns of standard normal noise."""
        noise = np.random.default_rng([seed, count]).standard_normal((len(self.X), count))
        return replace(
            self,
            X=np.hstack([self.X, noise]) if count else self.X,
            columns=self.columns + tuple(f"noise {i + 1}" for i in range(count)),
            categorical=self.categorical + (False,) * count,
        )


def load(folder: Path | str, name: str) -> Dataset:
    entry = json.loads(Path(folder, "catalog.json").read_text())[name]
    parsed = _cached(Path(folder, entry["file"]), entry["task"] == "regression")
    return Dataset(
        name,
        parsed["X"],
        parsed["y"],
        tuple(parsed["columns"]),
        tuple(parsed["categorical"]),
        entry["classes"] or 1,
        entry.get("train_rows"),
        entry.get("random_train_rows"),
    )


def _cached(path: Path, regression: bool) -> State:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    stat = path.stat()
    copy = home / "elmstream" / "benchmarks" / f"{path.name}-{stat.st_size}-{stat.st_mtime_ns}"
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        partial = copy.with_name(f"{copy.name}.{os.getpid()}")
        partial.write_bytes(pack(_parse(path, regression)))
        partial.replace(copy)
    return unpack(copy.read_bytes())


def _parse(path: Path, regression: bool) -> State:
    options = csv.ConvertOptions(null_values=[""], strings_can_be_null=True)
    table = csv.read_csv(path, convert_options=options)
    *inputs, target = table.columns
    y = target.to_numpy()
    return {
        "X": narrow(np.column_stack([_numbers(column) for column in inputs])),
        "y": y.astype(np.float64)[:, None] if regression else np.unique(y, return_inverse=True)[1],
        "columns": table.column_names[:-1],
        "categorical": [pa.types.is_string(column.type) for column in inputs],
    }


def _numbers(column: pa.ChunkedArray) -> Array:
    values = column.combine_chunks()
    if pa.types.is_string(values.type):
        values = values.dictionary_encode().indices
    return values.cast(pa.float64()).to_numpy(zero_copy_only=False)
