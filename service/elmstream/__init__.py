"""Streaming online learning for tabular data.

The names in `__all__` and the exceptions in `elmstream.errors` are public.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elmstream.client import Client
    from elmstream.estimators import ELMClassifier, ELMRegressor

__version__ = "0.1.0"
__all__ = ["Client", "ELMClassifier", "ELMRegressor"]


def __getattr__(name: str) -> Any:
    # Loaded on first use: the command starts quickly, and scikit-learn stays optional.
    if name not in __all__:
        raise AttributeError(f"module 'elmstream' has no attribute {name!r}")
    module = "elmstream.client" if name == "Client" else "elmstream.estimators"
    return getattr(importlib.import_module(module), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
