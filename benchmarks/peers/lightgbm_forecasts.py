"""LightGBM for absolute error on twenty lags, moving averages, the readings and the hour, tuned by Optuna."""

import lightgbm
import numpy as np
import optuna
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold

FIXED = {"objective": "l1", "verbose": -1, "feature_pre_filter": False}


def features(samples):
    mbps = samples.groupby("ue_id")["throughput_mbps"]
    lags = {f"lag_{k}": mbps.shift(k) for k in range(20)}
    means = {f"mean_{k}": mbps.rolling(k, min_periods=1).mean().droplevel(0) for k in (5, 20, 100)}
    hour = {"hour": samples["time"] % 86_400} if samples["time"].diff().median() >= 60 else {}
    return pd.concat([samples.filter(regex="_dbm?$|cqi|speed|reverse"), pd.DataFrame(lags | means | hour)], axis=1)


def tuned(samples, measured):
    """Gives a function from samples to their forecasts. The trees predict the change from the last value."""
    is_known = measured.notna()
    x, runs = features(samples)[is_known], samples["ue_id"][is_known]
    data = lightgbm.Dataset(x, measured[is_known] - x["lag_0"], params=FIXED, free_raw_data=False)
    folds = list(GroupKFold(3).split(x, groups=runs) if runs.nunique() >= 5 else KFold(4).split(x))

    def objective(trial):
        settings = {
            "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.3, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 4, 48, log=True),
            "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 5, 500, log=True),
            "feature_fraction": trial.suggest_float("feature_fraction", 0.3, 1),
        }
        rounds = trial.suggest_int("trees", 20, 200, log=True)
        return lightgbm.cv(settings | FIXED, data, rounds, folds, stratified=False)["valid l1-mean"][-1]

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, 30)
    best = dict(study.best_params)
    booster = lightgbm.train(FIXED | best, data, best.pop("trees"))
    return lambda later: np.maximum(booster.predict(features(later)[x.columns]) + later["throughput_mbps"], 0)
