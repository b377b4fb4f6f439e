"""Simulated drive tests, for the demo and for tests. They back no accuracy claim."""

import numpy as np
import pyarrow as pa

from throughput_core import fields
from throughput_core.jit import Array
from throughput_core.samples import Samples, concatenate

_START = 1_767_225_600  # 2026-01-01
_ROUTE_RADIUS_M = 1500.0
_SITES = 14
_HANDOVER_MARGIN_DB = 3.0


def simulate(ues: int, seconds: int, seed: int, change_at: int | None = None, is_upgraded: bool = False) -> Samples:
    """UEs that drive round a ring road at once. At `change_at` the network loses most of its bandwidth.

    An upgraded network is far faster, and its scheduler makes up for a poor second in the next.
    """
    random = np.random.default_rng(seed)
    drives = [_drive(f"simulated-{seed}-{ue + 1}", seconds, change_at, is_upgraded, random) for ue in range(ues)]
    return concatenate(drives).sort_by(fields.TIME)


def _wander(random: np.random.Generator, shape: tuple[int, ...], memory: float) -> Array:
    """Noise of unit variance whose consecutive values correlate by `memory`."""
    noise = random.standard_normal(shape)
    for second in range(1, len(noise)):
        noise[second] = memory * noise[second - 1] + np.sqrt(1 - memory**2) * noise[second]
    return noise


def _drive(ue: str, seconds: int, change_at: int | None, is_upgraded: bool, random: np.random.Generator) -> Samples:
    time = np.arange(seconds)
    speed = np.clip(12 + 5 * _wander(random, (seconds,), 0.98), 0, None)
    place = _ROUTE_RADIUS_M * np.exp(1j * (random.uniform(0, 2 * np.pi) + np.cumsum(speed) / _ROUTE_RADIUS_M))
    sites = (_ROUTE_RADIUS_M + 120) * np.exp(2j * np.pi * np.arange(_SITES) / _SITES)
    distance = np.abs(place[:, None] - sites)
    path_loss = 128.1 + 37.6 * np.log10(distance / 1000)  # The usual urban macro-cell model.
    power = 15 - path_loss + 6 * _wander(random, distance.shape, 0.9)

    serving = np.full(seconds, power[0].argmax())
    for second in time[1:]:
        held, best = serving[second - 1], power[second].argmax()
        serving[second] = best if power[second, best] > power[second, held] + _HANDOVER_MARGIN_DB else held
    rsrp = power[time, serving]
    milliwatts = 10 ** (power / 10)
    interference = 0.3 * (milliwatts.sum(axis=1) - milliwatts[time, serving]) + 10 ** (-118 / 10)
    sinr = np.clip(rsrp - 10 * np.log10(interference), -10, 30)

    is_5g = serving % 3 != 0
    bandwidth_mhz = np.where(is_5g, 80.0, 20.0) * np.where(time >= (change_at or seconds), 0.04, 1)
    share = 1 / (1 + np.exp(0.6 * _wander(random, (seconds,), 0.97)))  # What other users leave.
    interruption = np.where(np.diff(serving, prepend=serving[0]) != 0, 0.35, 1)
    fading = random.lognormal(0, 0.12, seconds)
    if is_upgraded:
        bandwidth_mhz, fading = 10 * bandwidth_mhz, np.exp(0.3 * _wander(random, (seconds,), -0.8))
    throughput = 0.7 * bandwidth_mhz * np.log2(1 + 10 ** (sinr / 10)) * share * interruption * fading
    return pa.record_batch(
        {
            fields.UE: [ue] * seconds,
            fields.TIME: (_START + time).astype(float),
            fields.THROUGHPUT: throughput.round(3),
            fields.CELL: [f"simulated-cell-{site + 1}" for site in serving],
            fields.RADIO: np.where(is_5g, "5G", "4G").tolist(),
            "rsrp_dbm": rsrp.round().clip(-140, -44),
            "sinr_db": (sinr + random.normal(0, 1, seconds)).round(),
            "cqi": np.clip((sinr + 6) / 2, 0, 15).round(),
            "speed_mps": speed.round(1),
            fields.LATITUDE: (place.imag / fields.METRES_PER_DEGREE).round(6),
            fields.LONGITUDE: (place.real / fields.METRES_PER_DEGREE).round(6),
        }
    )
