"""LightGBM on the radio readings and five earlier samples, tuned by 30 Optuna trials: `python -m ... TRAIN TEST`."""

import sys
from pathlib import Path

import lightgbm
import numpy as np
import optuna
import pandas as pd
from sklearn.model_selection import GroupKFold

READINGS = ["RSRP", "RSRQ", "SNR", "CQI", "RSSI", "Speed"]


def load(path):
    if path.is_dir():
        table = pd.concat(pd.read_csv(each, na_values="-").assign(run_num=k) for k, each in enumerate(path.iterdir()))
        table = table.assign(throughput_mbps=table["DL_bitrate"] / 1000).reset_index()
    else:
        table = pd.read_csv(path)
    x = table.filter(READINGS).assign(
        **{f"lag{k}": table.groupby("run_num")["throughput_mbps"].shift(k) for k in range(1, 6)}
    )
    has_history = x["lag1"].notna()
    return x[has_history], table["throughput_mbps"][has_history], table["run_num"][has_history]


def tuned_booster(x, y, folds, loss):
    fixed = {"objective": loss, "metric": loss, "verbose": -1, "feature_pre_filter": False}
    data = lightgbm.Dataset(x, y, params=fixed, free_raw_data=False)

    def objective(trial):
        settings = {
            "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.3, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 4, 48, log=True),
            "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 5, 200, log=True),
            "feature_fraction": trial.suggest_float("feature_fraction", 0.3, 1),
        }
        rounds = trial.suggest_int("trees", 20, 200, log=True)
        return lightgbm.cv(settings | fixed, data, rounds, folds, stratified=False)[f"valid {loss}-mean"][-1]

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, 30)
    best = dict(study.best_params)
    return lightgbm.train(fixed | best, data, best.pop("trees"))


if __name__ == "__main__":
    (x, y, runs), (test_x, test_y, _) = (load(Path(name)) for name in sys.argv[1:])
    booster = tuned_booster(x, y, list(GroupKFold(3).split(x, groups=runs)), "rmse")
    print(np.sqrt(np.mean((booster.predict(test_x) - test_y) ** 2)))
