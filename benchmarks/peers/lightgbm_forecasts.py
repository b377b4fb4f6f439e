"""LightGBM for absolute error on twenty lags, moving averages, time gaps, readings and the hour, tuned by Optuna."""

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold

from benchmarks.peers.lightgbm_optuna import booster, tuned_settings


def features(samples):
    mbps = samples.groupby("ue_id")["throughput_mbps"]
    lags = {f"lag_{k}": mbps.shift(k) for k in range(20)}
    means = {f"mean_{k}": mbps.rolling(k, min_periods=1).mean().droplevel(0) for k in (5, 20, 100)}
    times = samples.groupby("ue_id")["time"]
    gaps = {f"gap_{k}": times.shift(k) - times.shift(k + 1) for k in range(3)}
    hour = {"hour": samples["time"] % 86_400} if samples["time"].diff().median() >= 60 else {}
    readings = samples.filter(regex="_dbm?$|cqi|speed|reverse")
    return pd.concat([readings, pd.DataFrame(lags | means | gaps | hour)], axis=1)


def tuned(samples, measured):
    """Gives a function from samples to their forecasts. The trees predict the change from the last value."""
    is_known = measured.notna()
    x, runs = features(samples)[is_known], samples["ue_id"][is_known]
    folds = list(GroupKFold(3).split(x, groups=runs) if runs.nunique() >= 5 else KFold(4).split(x))
    change = measured[is_known] - x["lag_0"]
    trees = booster(tuned_settings(x, change, folds, "l1"), x, change)
    return lambda later: np.maximum(trees.predict(features(later)[x.columns]) + later["throughput_mbps"], 0)
