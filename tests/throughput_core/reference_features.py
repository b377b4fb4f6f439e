"""The features once more, slowly: each from a series' whole past, with no state carried along."""

import math
from itertools import pairwise
from statistics import median

NAN = math.nan
READINGS = ("rsrp_dbm", "rsrq_db", "sinr_db", "cqi", "rssi_dbm")


def average(values, rate, youth=1):
    """An exponential average that is a plain mean while young."""
    result = values[0]
    for count, value in enumerate(values[1:], 2):
        result += max(rate, youth / count) * (value - result)
    return result


def scale_after(rates):
    return 0.4 * rates[-1] + 0.3 * average(rates, 0.2) + 0.3 * average(rates, 0.05) + 1


def of_throughput(rates):
    last, scale, recent = rates[-1], scale_after(rates), ([rates[0]] * 8 + rates)[::-1]
    steps = [after - before for before, after in pairwise(rates)]
    changes = [0] + [min(step / scale_after(rates[:count]), 3) for count, step in enumerate(steps, 1)]
    covariance = average([0] + [a * b for a, b in pairwise(changes)], 0.05, youth=0)
    autocorrelation = covariance / (average([change**2 for change in changes], 0.05, youth=0) + 1e-6)
    levels = {f"lag_{lag}": recent[lag - 1] for lag in range(2, 7)}
    levels |= {f"average_{span}": average(rates, 1 / span) for span in (2, 5, 20, 100)}
    levels |= {"median_3": median(recent[:3]), "median_5": median(recent[:5])}
    levels |= {"recent_max": max(recent[:8]), "recent_min": min(recent[:8])}
    return {name: (level - last) / scale for name, level in levels.items()} | {
        "level": scale,
        "last": last,
        "last_to_level": last / scale,
        "volatility_fast": average([0, *map(abs, steps)], 0.3, youth=2) / scale,
        "volatility_slow": average([0, *map(abs, steps)], 0.05, youth=2) / scale,
        "change_autocorrelation": autocorrelation,
        "momentum": autocorrelation * changes[-1],
    }


def of_timing(rates, times):
    """`times` ends with the sample's own."""
    past, now = range(len(rates)), times[-1]
    pauses = [k for k in past[1:] if rates[k] < 0.1 * scale_after(rates[:k])]
    changed = max(k for k in past if k == 0 or rates[k] != rates[k - 1])
    flowed = max(k for k in past if k not in pauses)

    def burst(end):
        start = max((k + 1 for k in pauses if k < end), default=0)
        return sum(
            rates[k] for k in range(start, end) if k == 0 or (rates[k], times[k]) != (rates[k - 1], times[k - 1])
        )

    large_bursts = [burst(k) for k in pauses if burst(k) > 10 * min(scale_after(rates[:k]), 50)]
    return {
        "samples_seen": min(len(rates), 30),
        "gap_s": now - times[-2],
        "previous_gap_s": times[-2] - times[-3] if len(rates) > 1 else NAN,
        "unchanged_s": min(now - times[changed], 10),
        "since_pause_s": min(now - times[max(pauses, default=0)], 120),
        "paused_s": min(now - times[flowed], 60),
        "burst_mbit": burst(len(rates)),
        "burst_left": ((large_bursts or [NAN])[-1] - burst(len(rates))) / scale_after(rates),
    }


def of_context(rows):
    def changes(name):
        return [NAN] + [after[name] - before[name] for before, after in pairwise(rows)]

    moved = [
        abs(north) + abs(east) for north, east in zip(changes("latitude_deg"), changes("longitude_deg"), strict=True)
    ]
    handover = max(k for k in range(len(rows)) if k == 0 or rows[k]["cell_id"] != rows[k - 1]["cell_id"])
    changed = [sum(abs(change) > 0 for change in step) for step in zip(*map(changes, READINGS), strict=True)]
    features = {
        "moved": moved[-1],
        "moved_before": moved[-2],
        "since_handover_s": min(rows[-1]["time"] - rows[handover]["time"], 30) if rows[-1]["cell_id"] else NAN,
        "readings_changed": changed[-1],
        "readings_changed_before": changed[-2] if len(rows) > 2 else NAN,
    }
    for name in READINGS:
        earlier = [row[name] for row in rows[:-1] if not math.isnan(row[name])]
        features[f"{name}_change_before"], features[f"{name}_change"] = changes(name)[-2:]
        features[f"{name}_to_average"] = rows[-1][name] - (average(earlier, 0.2, youth=0) if earlier else NAN)
    return features


def features_of(rows):
    """Of the last of a series' rows, whose own throughput is not looked at."""
    rates = [row["throughput_mbps"] for row in rows[:-1]]
    return of_throughput(rates) | of_timing(rates, [row["time"] for row in rows]) | of_context(rows)
