"""scikit-learn estimators. Each holds the very model that the service would, in process."""

import importlib.util
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING or importlib.util.find_spec("sklearn"):
    from elmstream.estimators.classifier import ELMClassifier
    from elmstream.estimators.regressor import ELMRegressor
else:

    def _missing(*_: object, **__: object) -> NoReturn:
        raise ImportError(
            "ELMClassifier and ELMRegressor need the extra elmstream[sklearn]: "
            "pip install scikit-learn",
            name="sklearn",
        )

    # The names still import, so that a line that also imports Client works without the extra.
    class ELMClassifier:
        __init__ = from_snapshot = _missing

    ELMRegressor = ELMClassifier

__all__ = ["ELMClassifier", "ELMRegressor"]
