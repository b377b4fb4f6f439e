import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batch_trainer.data.dataset import Problem
from batch_trainer.fitting.boosting import Binned
from throughput_core.forest.model import Settings
from throughput_core.forest.trees import Forest


@settings(max_examples=12)
@given(seed=st.integers(0, 1000), splits=st.sampled_from([1, 7, 255]), quantile=st.sampled_from([None, 0.05]))
def test_the_compiled_forest_equals_scikit_learns_with_missing_values(seed, splits, quantile):
    random, count = np.random.default_rng(seed), 5000
    x = random.normal(size=(5, count)).astype(np.float32)
    x[1], x[4] = x[1].round(), 1
    x[random.random(x.shape) < [[0], [0.1], [0.5], [0], [0.3]]] = np.nan
    y = x[0] + np.nan_to_num(x[1] * x[2]) + 2 * np.isnan(x[4]) + random.normal(size=count)
    rows = np.arange(count)
    binned = Binned(Problem(x, np.arange(5), rows, y, np.zeros(count), random.uniform(1, 2, count)), rows[:2500])
    regressor = binned.regressor(Settings(0.3, trees=8, max_splits=splits, min_leaf=2), seed, quantile)
    forest = Forest.of_heads([binned.trees_of(regressor)], width=5)

    x[0, :50], x[3, 50:60] = np.nan, np.inf  # Neither was seen in training.
    x[0, 60 : 60 + len(binned.edges[0])] = binned.edges[0]
    swept = forest.predict(x)[0]
    assert swept == pytest.approx(regressor.predict(binned.bins(x, rows)), abs=1e-5)
    walked = [forest.predict(x[:, at : at + 3].copy())[0] for at in range(0, 300, 3)]
    assert np.array_equal(np.concatenate(walked), swept[:300])


@pytest.mark.parametrize(("field", "value"), [("left", 999), ("right", 0), ("feature", 999), ("value", np.nan)])
def test_a_node_that_would_misdirect_a_kernel_is_refused(model, field, value):
    nodes = model.main.nodes.copy()
    nodes[field][0] = value
    with pytest.raises(ValueError, match=r"split|node"):
        Forest(nodes, model.main.trees, model.main.width)
