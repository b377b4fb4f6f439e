import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor

from batch_trainer.data.dataset import Problem
from batch_trainer.fitting.boosting import Binned
from batch_trainer.fitting.growing import MAX_ROWS
from throughput_core.forest.model import Settings
from throughput_core.forest.trees import Forest


def table(seed, count=5000):
    random = np.random.default_rng(seed)
    x = random.normal(size=(5, count)).astype(np.float32)
    x[0], x[1], x[2], x[3], x[4] = (4 * x[0]).round(), x[1].round(), (3 * x[2]).round(), x[3].round(), 1
    x[random.random(x.shape) < [[0], [0.1], [0.5], [0], [0.3]]] = np.nan
    y = x[0] / 4 + np.nan_to_num(x[1] * x[2]) + 2 * np.isnan(x[4]) + random.normal(size=count)
    return Problem(x, np.arange(5), np.arange(count), y, np.zeros(count), random.uniform(1, 2, count))


@settings(max_examples=12)
@given(seed=st.integers(0, 1000), splits=st.sampled_from([1, 7]), quantile=st.sampled_from([None, 0.05, 0.5]))
def test_boosting_fits_what_scikit_learn_fits_with_weights_and_missing_values(seed, splits, quantile):
    problem = table(seed)
    binned = Binned(problem, problem.rows)
    trees = binned.fit(Settings(0.3, 8, splits, min_leaf=20, feature_share=1, target_cap=np.inf), seed, quantile)
    loss = {"loss": "quantile", "quantile": quantile} if quantile else {}
    stock = HistGradientBoostingRegressor(
        learning_rate=0.3, max_iter=8, max_leaf_nodes=splits + 1, l2_regularization=1, early_stopping=False, **loss
    ).fit(problem.x.T, binned.target, binned.weights)
    assert Forest.of_heads([trees], 5).predict(problem.x)[0] == pytest.approx(stock.predict(problem.x.T), abs=1e-4)


def test_the_most_rows_that_a_fit_takes_still_give_the_right_splits():
    random = np.random.default_rng(0)
    x, scale = random.integers(0, 10, (2, MAX_ROWS)).astype(np.float32), random.lognormal(0, 1, MAX_ROWS)
    change = 0.1 * (x[1] > 6) + random.standard_t(3, MAX_ROWS)
    problem = Problem(x, np.arange(2), np.arange(MAX_ROWS), change * scale, np.zeros(MAX_ROWS), scale)
    (stump,) = Binned(problem, problem.rows).fit(Settings(1.0, 1, 1, feature_share=1, target_cap=np.inf), 0)
    assert (stump["feature"][0], stump["threshold"][0]) == (1, 6.5)
    assert stump["value"][1:] == pytest.approx([0, 0.1], abs=0.02)


@settings(max_examples=6)
@given(seed=st.integers(0, 1000), splits=st.sampled_from([1, 7, 255]))
def test_walking_and_sweeping_agree_on_edges_and_on_values_never_seen(seed, splits):
    problem = table(seed)
    forest = Forest.of_heads([Binned(problem, problem.rows).fit(Settings(0.3, 8, splits, min_leaf=2), seed)], 5)
    x = problem.x[:, :300].copy()
    x[0, :50], x[3, 50:60], x[0, 60:100] = np.nan, np.inf, np.arange(-20, 20) + 0.5
    walked = [forest.predict(x[:, at : at + 3].copy())[0] for at in range(0, 300, 3)]
    assert np.array_equal(np.concatenate(walked), forest.predict(x)[0])


@pytest.mark.parametrize(("field", "value"), [("left", 999), ("right", 0), ("feature", 999), ("value", np.nan)])
def test_a_node_that_would_misdirect_a_kernel_is_refused(model, field, value):
    nodes = model.main.nodes.copy()
    nodes[field][0] = value
    with pytest.raises(ValueError, match=r"split|node"):
        Forest(nodes, model.main.trees, model.main.width)
