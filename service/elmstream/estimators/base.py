"""Internal. What the classifier and the regressor share."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self
from warnings import warn

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
from threadpoolctl import ThreadpoolController

from elmstream.config import ModelConfig, Task
from elmstream.errors import InvalidInput, Notice
from elmstream.estimators.batch import batches_of
from elmstream.learning.elm.single import ErrorBudget
from elmstream.model import configuring
from elmstream.model.model import Model, ModelOverflow
from elmstream.model.snapshot import read_snapshot, write_snapshot
from elmstream.model.view import NO_ROLES, Prediction, View
from elmstream.state import Array
from elmstream.tables.formats.body import from_python
from elmstream.tables.table import NO_LIMITS, unnamed

_FITTED = ("_model", "_schema", "_warned")


class ELMEstimator(BaseEstimator):  # type: ignore[misc]
    """The arguments are the keys of a model's config. None stands for the key's default.

    None is a setting of its own for `half_life` and `bounds`, so their default is "default".
    """

    _task: ClassVar[Task]

    def __init__(
        self,
        algorithm: str = "auto",
        *,
        hidden_units: int | str = "auto",
        ridge: float | str = "auto",
        half_life: float | str | None = "default",
        scale: str | None = None,
        warmup_rows: int | None = None,
        memory_rows: int | None = None,
        rbm: Mapping[str, Any] | None = None,
        columns: Mapping[str, str] | None = None,
        unknown_columns: str | None = None,
        timezone: str | None = None,
        task: str | None = None,
        target: str | None = None,
        classes: Any = None,
        label_ttl_seconds: int | None = None,
        max_pending_rows: int | None = None,
        seed: int = 0,
        trees: bool | None = None,
        archive_bytes: int | None = None,
        linear: bool | None = None,
        target_statistics: bool | None = None,
        trend: bool | None = None,
        positive_class: Any = None,
        threshold: float | None = None,
        bounds: Any = "default",
        default_label: Any = None,
    ) -> None:
        self.algorithm = algorithm
        self.hidden_units = hidden_units
        self.ridge = ridge
        self.half_life = half_life
        self.scale = scale
        self.warmup_rows = warmup_rows
        self.memory_rows = memory_rows
        self.rbm = rbm
        self.columns = columns
        self.unknown_columns = unknown_columns
        self.timezone = timezone
        self.task = task
        self.target = target
        self.classes = classes
        self.label_ttl_seconds = label_ttl_seconds
        self.max_pending_rows = max_pending_rows
        self.seed = seed
        self.trees = trees
        self.archive_bytes = archive_bytes
        self.linear = linear
        self.target_statistics = target_statistics
        self.trend = trend
        self.positive_class = positive_class
        self.threshold = threshold
        self.bounds = bounds
        self.default_label = default_label

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start again, and learn a whole table. The order of its rows doesn't matter, unless
        `half_life` is a number. It ends with a fit of the trees."""
        self._forget()
        return self._learn(X, y, sample_weight, whole=True)

    def summary(self) -> dict[str, Any]:
        """The columns, relevance and quality, as the service's `GET /model` gives them."""
        check_is_fitted(self)
        return self._model.view().summary()

    def explain(self, X: Any, columns: int = 5) -> list[dict[str, Any]]:
        """Each row's largest contributions, as the service's `/predict?explain=` gives them."""
        return self._predict(X, explain=columns).explanations or []

    def to_snapshot(self) -> bytes:
        """The whole resumable state, for `Client.restore` or `from_snapshot`."""
        check_is_fitted(self)
        return write_snapshot(self._model)

    @classmethod
    def from_snapshot(cls, snapshot: bytes | str | os.PathLike[str]) -> Self:
        """Open a snapshot, or a file that holds one, to predict or to go on learning."""
        data = snapshot if isinstance(snapshot, bytes) else Path(snapshot).read_bytes()
        model = read_snapshot(data, NO_LIMITS)
        if not model.rows_seen:
            raise InvalidInput("no_rows", "This snapshot's model has learned no rows yet.")
        if model.schema.task != cls._task:
            other = "ELMRegressor" if cls._task == "classification" else "ELMClassifier"
            detail = f"This snapshot's task is {model.schema.task}. Use {other}.from_snapshot."
            raise InvalidInput("task_conflict", detail)
        estimator = cls(**model.config.model_dump())
        estimator._hold(model)
        return estimator

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # As a snapshot, the model opens in every later release, whatever its classes become.
        state = {key: value for key, value in super().__getstate__().items() if key != "_schema"}
        return {**state, "_model": self.to_snapshot()} if "_model" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {**type(self)().get_params(deep=False), **state}  # arguments added since
        if "_model" in state:
            state["_model"] = read_snapshot(state["_model"], NO_LIMITS)
        super().__setstate__(state)

    def _targets(self, y: Any) -> Array:
        """Check y, and return it as an array."""
        raise NotImplementedError

    def _learn(self, X: Any, y: Any, weights: Any, whole: bool = False) -> Self:
        X = self._rows(X)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        model = self._model if self.__sklearn_is_fitted__() else self._new_model(X, y)
        y = self._targets(y)
        if weights is not None:
            weights = column_or_1d(weights, dtype=np.float64)
            if whole and not weights.any():
                raise ValueError("Every sample weight is zero, so there is nothing to learn.")
        try:
            body = from_python(X, y, weights, NO_LIMITS)
            batch, notices = model.admit(body, NO_ROLES, NO_LIMITS)
            with _blas().limit(limits=1):
                for part in batches_of(batch, model.config) if whole else [batch]:
                    notices += model.learn([part]).warnings
                if whole:
                    model.request_fit()
                model.fit_due_trees()
        except ModelOverflow:
            self._forget()
            raise
        except InvalidInput as error:
            if error.code == "nested_value":
                detail = f"A cell of the X argument must be a string, number or time. {error}"
                raise TypeError(detail) from None
            raise
        self._hold(model, y)
        self._warned: set[str] = getattr(self, "_warned", set())
        _pass_on([notice for notice in notices if _is_new(notice, self._warned)])
        return self

    def _predict(
        self, X: Any, interval: float | None = None, explain: int | None = None
    ) -> Prediction:
        if not self.__sklearn_is_fitted__():  # the check is slow, and only its error is needed
            check_is_fitted(self)
        body = from_python(self._rows(X), limits=NO_LIMITS)
        prediction = _in_double(self._model.view(with_quality=False)).predict(
            body, NO_ROLES, interval, explain
        )
        _pass_on(prediction.warnings)
        return prediction

    def _new_model(self, X: Any, y: Any) -> Model:
        keys = {
            key: _plain(value)
            for key, value in self.get_params(deep=False).items()
            if key in ModelConfig.model_fields
            if (value != "default" if key in ("half_life", "bounds") else value is not None)
        }
        if keys.setdefault("task", self._task) != self._task:
            raise InvalidInput("task_conflict", f"The task of {type(self).__name__} is fixed.")
        # Once uploaded, the model then finds its target in the same column.
        name = getattr(y, "name", None)
        if isinstance(name, str) and name.strip() and _has_names(X) and not _is_records(X):
            inputs = map(str, getattr(X, "column_names", None) or X.columns)
            if name.casefold() not in map(str.casefold, inputs):
                keys.setdefault("target", name)
        model = configuring.create(keys, NO_LIMITS)
        elm = model.learner.elm  # no replica has to reach the same β, and no stored model changes
        elm.new_rounding = elm.new_rounding or ErrorBudget
        return model

    def _rows(self, X: Any) -> Any:
        """Named columns match by name, as in the service. Others get scikit-learn's checks."""
        fitted = self.__sklearn_is_fitted__()
        if _is_records(X) or (_has_names(X) and (not fitted or hasattr(self, "feature_names_in_"))):
            return X
        if fitted and self._is_plain(X):  # the checks would cost more than learning a row does
            return X
        if isinstance(X, list | tuple):
            X = np.array(X, object)  # left to itself, numpy would turn numbers beside text to text
        checks = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}
        checked = validate_data(self, X, reset=not fitted, **checks)
        return X.set_axis(range(X.shape[1]), axis=1) if hasattr(X, "set_axis") else checked

    def _is_plain(self, X: Any) -> bool:
        """Whether X is an array of numbers that scikit-learn's checks would pass unchanged."""
        if type(X) is not np.ndarray or hasattr(self, "feature_names_in_"):
            return False
        return X.dtype.kind in "fiu" and X.shape[1:] == (self.n_features_in_,) and len(X) > 0

    def _hold(self, model: Model, y: Array | None = None) -> None:
        """Set the fitted attributes. `y` is None for a model from a snapshot."""
        self._model = model
        if getattr(self, "_schema", None) is model.schema:
            return
        self._schema = model.schema
        names = [column.name for column in model.schema.columns]
        self.n_features_in_ = len(names)
        if names != [unnamed(position) for position in range(len(names))]:
            self.feature_names_in_ = np.array(names, object)

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") or name in _FITTED]:
            delattr(self, name)

    @property
    def feature_importances_(self) -> Array:
        """Each column's relevance. They add up to 1."""
        check_is_fitted(self)
        relevance = self._model.view().relevance()
        return np.array([relevance.get(column.name, 0) for column in self._model.schema.columns])


@cache
def _blas() -> ThreadpoolController:
    """numpy and scipy each bring a BLAS, and with several threads they slow each other down."""
    return ThreadpoolController().select(user_api="blas")


def _in_double(view: View) -> View:
    assert view.predictor is not None
    return replace(view, predictor=view.predictor.in_double())


def _is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping)


def _has_names(X: Any) -> bool:
    if hasattr(X, "column_names") or _is_records(X):
        return True
    return any(isinstance(name, str) for name in getattr(X, "columns", ()))


def _plain(value: Any) -> Any:
    """A grid search hands over numpy's numbers, and the config takes only Python's."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _is_new(notice: Notice, warned: set[str]) -> bool:
    """A warning about a column that can't be used would otherwise come with every block."""
    new = notice.code != "unused_column" or notice.column not in warned
    if notice.code == "unused_column":
        warned.add(notice.column or "")
    return new


def _pass_on(notices: list[Notice]) -> None:
    for detail in dict.fromkeys(notice.detail for notice in notices):
        warn(detail, stacklevel=4)
