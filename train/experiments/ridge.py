"""RanPAC's head on frozen features: a fixed random projection, ReLU, and ridge regression."""

import numpy as np
from sklearn.linear_model import Ridge, RidgeCV

from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.heads.label.rules import Scored
from mote_edge.runtime.system.types import Floats, Integers

_PENALTIES = np.logspace(-4, 2, 7)  # times the mean squared length of a projected feature


class RidgeHead:
    """It refits on the features so far, which gives what RanPAC's running sums give for the same penalty."""

    def __init__(self, width: int, projection: int, seed: int) -> None:
        self._projection = np.random.default_rng(seed).standard_normal((width, projection), np.float32)
        self._features: list[Floats] = []
        self._labels: list[Integers] = []
        self.weights: Floats = np.empty((0, projection), np.float32)

    def learn(self, features: Features, labels: Integers) -> None:
        """Add a task. The penalty is chosen on its photos alone, each left out in turn."""
        self._features.append(features.class_token)
        self._labels.append(labels)
        targets, new = np.eye(labels.max() + 1, dtype=np.float32), self._project(features.class_token)
        penalties = _PENALTIES * np.square(new).sum(axis=1).mean()
        penalty = (
            RidgeCV(penalties, fit_intercept=False).fit(new, targets[labels]).alpha_ if len(new) > 1 else 1
        )
        everything = self._project(np.concatenate(self._features))
        ridge = Ridge(penalty, fit_intercept=False, copy_X=False).fit(
            everything, targets[np.concatenate(self._labels)]
        )
        self.weights = np.atleast_2d(ridge.coef_)

    def score(self, features: Features) -> Scored:
        scores = self._project(features.class_token) @ self.weights.T
        return Scored(scores, np.zeros((len(scores), 1), bool))

    def _project(self, features: Floats) -> Floats:
        projected: Floats = np.maximum(features @ self._projection, 0)
        return projected
