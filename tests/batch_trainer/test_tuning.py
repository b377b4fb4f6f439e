import threading

import numpy as np
import pytest

import stream_monitor as sm
from batch_trainer.data.dataset import Problem
from batch_trainer.fitting.boosting import uncapped
from batch_trainer.fitting.tuning import CrossValidation
from harness.product import wait_for

ROWS = np.arange(3000)


def searched(target_of, first, is_median, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (3, len(ROWS))).astype(np.float32)
    target = target_of(x) + random.normal(0, 0.1, len(ROWS))
    problem = Problem(x, np.arange(3), ROWS, target, np.zeros(len(ROWS)), np.ones(len(ROWS)), least=-np.inf)
    folds = [(k != ROWS % 3, k == ROWS % 3) for k in range(3)]
    return CrossValidation(problem, folds, seed).bayesian_search(first, None, lambda _: None, is_median)


@pytest.mark.parametrize("is_median", [False, True])
def test_the_search_leaves_settings_that_do_not_suit_the_data(is_median):
    search = searched(lambda x: 5.0 * (np.abs(x[0]) < 0.02), uncapped(max_splits=3, min_leaf=200), is_median)
    assert search.gain > 0.1 and search.best.settings.min_leaf < 100 and len(search.trials) > 9


def test_luck_on_noise_replaces_no_settings_and_gets_few_trees():
    searches = [searched(lambda x: 0, uncapped(max_splits=3), False, seed) for seed in range(5)]
    assert sum(search.best is search.trials[0] for search in searches) >= 4
    assert max(search.best.settings.trees for search in searches) <= 30


def test_a_failed_training_leaves_no_search_running(feed):
    before = set(threading.enumerate())
    with pytest.raises(sm.UserError, match="too little"):
        sm.train(feed.to_pandas(), horizons=["10h"], trials=10_000)
    wait_for(lambda: set(threading.enumerate()) <= before, seconds=30)


def test_a_common_value_is_told_from_those_just_below_it():
    x = np.where(ROWS < 400, np.random.default_rng(0).uniform(-2, -1, len(ROWS)), 0)[:, np.newaxis]
    assert sm.BoostedRegressor(trials=1).fit(x[::-1], x[::-1, 0] == 0, groups=ROWS % 3).score(x, x[:, 0] == 0) > 0.999


@pytest.mark.parametrize(("turns", "rows"), [(2, 150_000), (3, 240_000)])
def test_series_that_take_turns_in_a_large_table_are_all_learned(turns, rows):
    x = (np.arange(rows) % turns)[:, np.newaxis]
    assert sm.BoostedRegressor(trials=1).fit(x, 10.0 * x[:, 0]).score(x, 10.0 * x[:, 0]) > 0.99
