"""Stock predictors, each with the given number of trees and leaves, trained on the same rows."""

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import tl2cgen
import treelite
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.ensemble import HistGradientBoostingRegressor

DEPTH, BINS = 9, 48


def lightgbm_booster(x, y, weights, trees, leaves):
    settings = {"num_leaves": leaves, "max_depth": DEPTH, "max_bin": BINS, "learning_rate": 0.05, "verbose": -1}
    return lightgbm.train(settings, lightgbm.Dataset(x, y, weight=weights), trees)


def compile_trees(booster, x, library):
    """From XGBoost, whose trees are float32, with TL2cgen's branch annotation and quantised thresholds."""
    model, notes = treelite.frontend.from_xgboost(booster), library.with_suffix(".json")
    tl2cgen.annotate_branch(model, tl2cgen.DMatrix(x), notes)
    settings = {"quantize": 1, "annotate_in": str(notes), "parallel_comp": 2}
    tl2cgen.export_lib(model, "gcc", library, settings, options=["-march=native"])


def xgboost_booster(x, y, weights, trees, leaves):
    settings = {"max_leaves": leaves, "max_depth": DEPTH, "max_bin": BINS, "grow_policy": "lossguide", "eta": 0.05}
    return xgboost.train(settings, xgboost.DMatrix(x, y, weight=weights), trees)


def onnx_model(booster):
    inputs = [("x", FloatTensorType([None, booster.num_feature()]))]
    return onnxmltools.convert_lightgbm(booster, initial_types=inputs).SerializeToString()


def on_one_thread(x, y, weights, trees, leaves, folder):
    """For each peer: how it likes its rows, and its predict function."""
    booster = lightgbm_booster(x, y, weights, trees, leaves)
    extreme = xgboost_booster(x, y, weights, trees, leaves)
    compile_trees(extreme, x, folder / "forest.so")
    compiled = tl2cgen.Predictor(folder / "forest.so", nthread=1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx_model(booster), options)
    extreme.set_param({"nthread": 1})
    stock = HistGradientBoostingRegressor(
        max_iter=trees, max_leaf_nodes=leaves, max_depth=DEPTH, max_bins=BINS, early_stopping=False
    ).fit(np.where(np.isnan(x).all(axis=0), 0, x), y)  # It cannot bin a feature that is always missing.
    return {
        "scikit-learn": (np.float64, stock.predict),
        "LightGBM": (np.float32, lambda rows: booster.predict(rows, num_threads=1)),
        "XGBoost": (np.float32, lambda rows: extreme.inplace_predict(rows, validate_features=False)),
        "ONNX Runtime": (np.float32, lambda rows: session.run(None, {"x": rows})),
        "TL2cgen": (tl2cgen.DMatrix, compiled.predict),
    }
