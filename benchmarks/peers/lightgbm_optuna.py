"""LightGBM, tuned by 30 Optuna trials."""

import lightgbm
import optuna


def tuned_settings(x, y, folds, loss, weights=None):
    fixed = {"objective": loss, "metric": loss, "verbose": -1, "feature_pre_filter": False, "max_bin": 63}
    data = lightgbm.Dataset(x, y, weight=weights, params=fixed, free_raw_data=False)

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
    return fixed | study.best_params


def booster(settings, x, y, weights=None):
    own = {name: value for name, value in settings.items() if name != "trees"}
    return lightgbm.train(own, lightgbm.Dataset(x, y, weight=weights), settings["trees"])
