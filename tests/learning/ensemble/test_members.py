"""An expert that the ensemble knows only by its protocols."""

import numpy as np
import pytest

from elmstream.config import ModelConfig
from elmstream.learning.ensemble.learner import Learner
from elmstream.learning.ensemble.members import OTHERS
from elmstream.learning.expert import Step
from tests.support.learners import ArrayModel
from tests.support.tables import chessboard


class Oracle:
    """It knows the chessboard, and predicts nothing in the course of learning."""

    outputs, nbytes = 2, 0

    def __init__(self, config):
        pass

    def learn(self, block, may_refit):
        return Step(None)

    def predictor(self):
        return self

    def predict(self, X, texts=None):
        y = (np.floor(6 * X[:, 0] ** 2) + np.floor(4 * X[:, 1] ** 2)) % 2
        return np.column_stack([0.99 - 0.98 * y, 0.01 + 0.98 * y])


class Config(ModelConfig):
    answers: bool = True
    oracle: bool = True


@pytest.mark.parametrize("name", ["answers", "oracle"])
def test_a_new_expert_is_weighed_and_served_whatever_its_name(name, monkeypatch):
    model, table = ArrayModel(), chessboard(600)
    monkeypatch.setitem(OTHERS, name, (Oracle, Oracle))
    model.learner = Learner(Config(trees=False, hidden_units=8))
    X, y = np.column_stack([table["a"], table["b"]]), table["y"].to_numpy()
    assert model.learn(X[:400], y[:400], rows=100).accuracy(X[400:], y[400:]) == 1
    assert model.learner.describe()[name]["weight"] > 0.8
