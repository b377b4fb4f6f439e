"""What forecasts are judged by, worked out plainly and apart from the product's code."""

import numpy as np
import pandas as pd


def outcomes(samples, seconds, expiry_s=300):
    """The mean of each sample's UE in (t, t + seconds]. NaN if that holds nothing, or no later sample closes it."""
    means = pd.Series(np.nan, samples.index)
    gaps = samples.groupby("ue_id")["time"].diff()
    restarts = (gaps > max(expiry_s, 10 * gaps.median())).groupby(samples["ue_id"]).cumsum()
    for _, series in samples.groupby([samples["ue_id"], restarts]):
        times, mbps = np.rint(1000 * series["time"].to_numpy()), series["throughput_mbps"].to_numpy()
        firsts, beyonds = (np.searchsorted(times, times + ms, "right") for ms in (0, round(1000 * seconds)))
        means[series.index] = [
            mbps[first:beyond].mean() if first < beyond < len(times) else np.nan
            for first, beyond in zip(firsts, beyonds, strict=True)
        ]
    return means


def calibration_error(chances, happened):
    """The mean, over ten bins of equal width, of the gap between the chance given and the share that came true."""
    bins = np.minimum(10 * chances, 9).astype(int)
    return (chances.groupby(bins).mean() - happened.groupby(bins).mean()).abs().mean()
