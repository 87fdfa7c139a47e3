"""scikit-learn estimators. Each holds the very model that the service would, in process."""

import importlib.util

if importlib.util.find_spec("sklearn") is None:
    raise ImportError(
        "ELMClassifier and ELMRegressor need scikit-learn: pip install scikit-learn", name="sklearn"
    )

from elmstream.estimators.classifier import ELMClassifier
from elmstream.estimators.regressor import ELMRegressor

__all__ = ["ELMClassifier", "ELMRegressor"]
