"""Rebuilds the paper's Tables 2 to 7 beside the published figures.

    python -m benchmarks.paper ../shared/data/5gophers/distance.csv

One set-up here puts the target among the inputs on purpose. The product refuses to.
"""

import sys

import numpy as np
import optuna
import pandas as pd
from sklearn.ensemble import BaggingRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupShuffleSplit, KFold, cross_val_score, train_test_split
from sklearn.tree import DecisionTreeRegressor

DISTANCES = [25, 50, 75, 100, 160]
TARGET = "throughput_mbps"

TABLE_2 = {
    "max": [2350, 2080, 2070, 1970, 1990],
    "min": [31.43, 335.54, 906.13, 10.49, 146.79],
    "mean": [947.61, 925.27, 807.38, 855.26, 808.43],
    "median": [450.56, 734.02, 807.38, 718.17, 655.34],
    "std": [625.27, 604.43, 614.36, 540.10, 482.53],
}
TABLE_3 = {"grid": (0.25, 52, 32), "Bayesian": (0.29025, 23, 195)}
# MAE, NRMSE and R² at each distance. Table 4 prints its first NRMSE as "0007".
PUBLISHED = {
    ("Table 4", "training", "RF-LS-BPT"): (
        [2.40, 0.42, 0.86, 2.95, 4.24],
        [0.0007, 0.0001, 0.0027, 0.0111, 0.081],
        [0.9999, 0.9999, 0.9999, 0.9986, 0.9890],
    ),
    ("Table 4", "training", "random forest"): (
        [9.24, 5.47, 6.58, 7.84, 12.56],
        [0.009, 0.0045, 0.0049, 0.0117, 0.02],
        [0.9998, 0.9998, 0.9997, 0.9983, 0.9488],
    ),
    ("Table 5", "test", "RF-LS-BPT"): (
        [1.33, 0.88, 1.12, 11.37, 11.92],
        [0.0041, 0.0025, 0.0029, 0.27, 0.049],
        [0.9998, 0.9999, 0.9999, 0.9926, 0.9881],
    ),
    ("Table 5", "test", "random forest"): (
        [9.27, 2.41, 3.84, 12.88, 13.82],
        [0.0043, 0.0029, 0.0035, 0.272, 0.0494],
        [0.9990, 0.9977, 0.9997, 0.9920, 0.98],
    ),
    ("Table 6", "training", "LS-Boost"): (
        [1.71, 0.66, 0.72, 2.73, 5.21],
        [0.0052, 0.0012, 0.0104, 0.0102, 0.021],
        [0.9996, 0.9999, 0.9999, 0.9986, 0.9935],
    ),
    ("Table 6", "training", "bagging"): (
        [63.03, 42.37, 37.77, 33.57, 49.97],
        [0.0684, 0.05, 0.0342, 0.0353, 0.056],
        [0.9835, 0.9984, 0.9984, 0.9883, 0.9719],
    ),
    ("Table 7", "test", "LS-Boost"): (
        [4.22, 0.71, 1.79, 8.65, 8.07],
        [0.012, 0.0024, 0.0047, 0.024, 0.0374],
        [0.9983, 0.9999, 0.9998, 0.9947, 0.986],
    ),
    ("Table 7", "test", "bagging"): (
        [77.39, 27.91, 47.58, 43.76, 50.08],
        [0.09, 0.0032, 0.0466, 0.047, 0.0696],
        [0.9935, 0.9935, 0.9935, 0.9818, 0.9654],
    ),
}

CONTEXT = ["num_tcp_conn", "seq_num"]
# For each set-up: its inputs, and whether whole runs are held out.
SET_UPS = {
    "target among the inputs": ([*CONTEXT, "run_num", TARGET], False),
    "context and run number": ([*CONTEXT, "run_num"], False),
    "context, three earlier samples": ([*CONTEXT, "lag1", "lag2", "lag3"], False),
    "the same, on unseen runs": ([*CONTEXT, "lag1", "lag2", "lag3"], True),
}


def boosting(rate, trees, splits):
    return GradientBoostingRegressor(
        learning_rate=rate, n_estimators=trees, max_leaf_nodes=splits + 1, max_depth=None, random_state=0
    )


MODELS = {
    "RF-LS-BPT": boosting(*TABLE_3["Bayesian"]),
    "random forest": RandomForestRegressor(random_state=0),
    "LS-Boost": boosting(*TABLE_3["grid"]),
    "bagging": BaggingRegressor(DecisionTreeRegressor(min_samples_leaf=5, max_features=1 / 3), 100, random_state=0),
}


def halves(rows, inputs, by_runs):
    rows = rows.dropna(subset=inputs)
    if not by_runs:
        return train_test_split(rows, test_size=0.3, random_state=0)
    return [
        rows.iloc[part]
        for part in next(GroupShuffleSplit(1, test_size=0.3, random_state=0).split(rows, groups=rows["run_num"]))
    ]


def figures(measured, predicted):
    """As the paper defines them: NRMSE divides by the range of the predictions."""
    error = predicted - measured
    return np.abs(error).mean(), np.sqrt(np.mean(error**2)) / np.ptp(predicted), r2_score(measured, predicted)


def show(title, rows):
    table = pd.DataFrame(rows, index=[f"{each} m" for each in DISTANCES]).T
    print(f"\n{title}\n{table.to_string(float_format='{:.4f}'.format)}")


def searches(rows):
    x, y, folds = rows[SET_UPS["context and run number"][0]], rows[TARGET], KFold(5, shuffle=True, random_state=0)
    grid = {"learning_rate": [0.05, 0.25, 0.5], "n_estimators": [23, 52, 120], "max_leaf_nodes": [9, 33, 196]}
    best = GridSearchCV(boosting(0.1, 1, 1), grid, cv=folds, scoring="neg_mean_squared_error").fit(x, y).best_params_

    def loss(trial):
        rate = trial.suggest_float("rate", 0.05, 0.5, log=True)
        model = boosting(rate, trial.suggest_int("trees", 20, 120), trial.suggest_int("splits", 8, 200, log=True))
        return -cross_val_score(model, x, y, cv=folds, scoring="neg_mean_squared_error").mean()

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(loss, 27)
    here = {
        "grid, here": (best["learning_rate"], best["n_estimators"], best["max_leaf_nodes"] - 1),
        "Bayesian, here": tuple(study.best_params.values()),
    }
    published = {f"{name}, published": values for name, values in TABLE_3.items()}
    print("\nTable 3 (here at 25 m, from context and run number)")
    print(pd.DataFrame(published | here, index=["learning rate", "trees", "maximum splits"]).round(3).to_string())


def main(path):
    table = pd.read_csv(path)
    table = table.assign(**{f"lag{k}": table.groupby("run_num")[TARGET].shift(k) for k in (1, 2, 3)})
    places = [table[table["distance_in_meters"] == distance] for distance in DISTANCES]
    rows = {}
    for name, published in TABLE_2.items():
        rows |= {(name, "published"): published, (name, "here"): [each[TARGET].agg(name) for each in places]}
    show("Table 2: throughput (Mbit/s)", rows)
    searches(places[0])

    for (title, part, model), published in PUBLISHED.items():
        results = {"published": published}
        for set_up, (inputs, by_runs) in SET_UPS.items():
            columns, baseline = [], []
            for place in places:
                fitted, held_out = halves(place, inputs, by_runs)
                shown = fitted if part == "training" else held_out
                predicted = MODELS[model].fit(fitted[inputs], fitted[TARGET]).predict(shown[inputs])
                columns.append(figures(shown[TARGET], predicted))
                baseline += [figures(shown[TARGET], shown["lag1"])] if by_runs else []
            results[set_up] = np.transpose(columns)
        results["last value, on those runs"] = np.transpose(baseline)
        names = enumerate(("MAE (Mbit/s)", "NRMSE", "R²"))
        show(f"{title}: {model}, {part}", {(name, key): each[k] for k, name in names for key, each in results.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
