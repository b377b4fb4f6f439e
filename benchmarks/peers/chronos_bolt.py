"""Amazon's pretrained Chronos-Bolt, zero-shot, on each UE's last 512 samples."""

from functools import cache

import numpy as np
import torch
from chronos import BaseChronosPipeline

CONTEXT, BATCH = 512, 100


@cache
def loaded():
    """Gives a function from samples (each UE's together), origins among them and a number of steps, to forecasts."""
    pipeline = BaseChronosPipeline.from_pretrained("amazon/chronos-bolt-small")

    def forecast(samples, origins, steps):
        mbps = torch.tensor(samples["throughput_mbps"].to_numpy(np.float32))
        earlier = samples.groupby("ue_id").cumcount().clip(upper=CONTEXT - 1)
        contexts = [mbps[at - earlier[at] : at + 1] for at in origins]
        medians = [
            pipeline.predict_quantiles(contexts[start : start + BATCH], steps, quantile_levels=[0.5])[0]
            for start in range(0, len(contexts), BATCH)
        ]
        return torch.cat(medians).mean(dim=(1, 2)).clamp(min=0).numpy()

    return forecast
