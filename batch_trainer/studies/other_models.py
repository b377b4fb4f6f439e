"""The models that the paper compares RF-LS-BPT with, each set up fairly.

All learn the same target from the same features, with the same weights. Those that measure distances
or slopes get features of equal spread, with gaps filled and marked.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from throughput_core.jit import Array

Predict = Callable[[Array], Array]
Fit = Callable[[Array, Array, Array, int], Predict]  # From features, target, weights and a seed.

BAGGING = "Bagged trees"


class OtherModel(NamedTuple):
    name: str
    fit: Fit
    max_rows: int


def _weighted(make: Callable[[int], Any]) -> Fit:
    def fit(x: Array, target: Array, weights: Array, seed: int) -> Predict:
        predict: Predict = make(seed).fit(x, target, sample_weight=weights).predict
        return predict

    return fit


def _scaled(fit: Fit) -> Fit:
    def fit_scaled(x: Array, target: Array, weights: Array, seed: int) -> Predict:
        scaler = make_pipeline(
            SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
            FunctionTransformer(np.arcsinh),  # Throughput has long tails.
            StandardScaler(),
            FunctionTransformer(lambda scaled: scaled.clip(-4, 4).astype(np.float64)),
        )
        predict = fit(scaler.fit_transform(x), target, weights, seed)
        return lambda new: predict(scaler.transform(new))

    return fit_scaled


def _generalised_least_squares(x: Array, target: Array, weights: Array, seed: int) -> Predict:
    """Feasible GLS for errors of unequal variance, each correlated with the one before."""
    root = np.sqrt(weights)
    design, response = np.c_[x, np.ones(len(x))] * root[:, None], target * root
    model = Ridge(alpha=1.0, fit_intercept=False)  # The small penalty only steadies collinear features.
    residual = response - model.fit(design, response).predict(design)
    carry = residual[1:] @ residual[:-1] / (residual @ residual + 1e-12)
    model.fit(design[1:] - carry * design[:-1], response[1:] - carry * response[:-1])
    return lambda new: np.asarray(model.predict(np.c_[new, np.ones(len(new))]))


def _nearest_neighbours(x: Array, target: Array, weights: Array, seed: int) -> Predict:
    model = KNeighborsRegressor(min(30, len(x))).fit(x, np.c_[target * weights, weights])
    return lambda new: np.asarray(np.divide(*model.predict(new).T))


def _gaussian_process(x: Array, target: Array, weights: Array, seed: int) -> Predict:
    kernel = ConstantKernel(0.5, (0.01, 100)) * RBF(np.sqrt(x.shape[1]), (0.5, 100))
    # The target is normalised, and most of its variance is noise.
    model = GaussianProcessRegressor(kernel, alpha=0.5 / weights, normalize_y=True).fit(x, target)
    return lambda new: np.concatenate([model.predict(part) for part in np.array_split(new, len(new) // 5000 + 1)])


def _perceptron(seed: int) -> Any:
    return MLPRegressor(hidden_layer_sizes=(64, 32), alpha=0.3, max_iter=40, random_state=seed)


def _random_forest(seed: int) -> Any:
    return RandomForestRegressor(100, min_samples_leaf=5, max_features=1 / 3, n_jobs=-1, random_state=seed)


def _bagging(seed: int) -> Any:
    return BaggingRegressor(DecisionTreeRegressor(min_samples_leaf=5), 30, random_state=seed)


OTHER_MODELS = (
    OtherModel("Generalised least squares", _scaled(_generalised_least_squares), 200_000),
    OtherModel("Multi-layer perceptron", _scaled(_weighted(_perceptron)), 50_000),
    OtherModel("Random forest", _weighted(_random_forest), 30_000),
    OtherModel("Support vector machine", _scaled(_weighted(lambda _: SVR(C=0.5, epsilon=0.05))), 8_000),
    OtherModel("k-nearest neighbours", _scaled(_nearest_neighbours), 30_000),
    OtherModel("Gaussian process", _scaled(_gaussian_process), 2_000),
    OtherModel(
        "Decision tree",
        _weighted(lambda seed: DecisionTreeRegressor(min_samples_leaf=50, random_state=seed)),
        200_000,
    ),
    OtherModel(BAGGING, _weighted(_bagging), 30_000),
)
