"""Whether LightGBM can run here. It needs the system's OpenMP, which slim systems lack."""

import ctypes
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path


@cache
def unavailable() -> str | None:
    """Why it can't, with the fix. Only its C library is loaded, since the import takes a second."""
    spec = find_spec("lightgbm")
    if spec is None or spec.origin is None:
        return "LightGBM is not installed. Run `pip install lightgbm`."
    try:
        for path in Path(spec.origin).parent.rglob("lib_lightgbm.*"):
            ctypes.CDLL(str(path))
    except OSError as error:
        return (
            f"LightGBM can't load ({error}). Install OpenMP and restart: "
            "`apt-get install libgomp1` on Debian, or `brew install libomp` on macOS."
        )
    return None


def skip_optional_imports() -> None:
    """For our own processes: LightGBM and Arrow would import these for features that we don't use.

    Measured where they are installed: they take 1.2 s and 100 MB, and the first fit waits for them.
    """
    for name in ("sklearn", "pandas"):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
