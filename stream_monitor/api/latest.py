"""Each series' latest forecasts, for samples that come one at a time."""

from collections.abc import Mapping

import numpy as np

from throughput_core.accuracy import LAST_VALUE
from throughput_core.features.history import LATE, History, Outlook
from throughput_core.forecasting.forecaster import ANSWERS
from throughput_core.forecasting.horizons import Horizons, Publishing
from throughput_core.forest.model import Model
from throughput_core.jit import Array
from throughput_core.state.keytable import SideTable
from throughput_core.state.stored import Stored

_BATCH = 256


class LatestForecasts(Stored):
    """Outlooks wait until a forecast is asked for, or until they fill a batch. The results are the same."""

    def __init__(self, model: Model, history: History, publishing: Publishing) -> None:
        self._seconds = [each.seconds for each in model.info.horizons]
        self._horizons = Horizons(history, publishing)
        self._horizons.use(model)
        answers = [(name, "f4", (len(self._seconds),)) for name in ANSWERS[1:]]
        self._latest = SideTable(np.dtype([("time", "f8"), (LAST_VALUE, "f8"), *answers]), history.series)
        self._has_p_below = publishing.below_mbps is not None
        self._waiting: list[tuple[Array, tuple[float, ...]]] = []

    def parts(self) -> Mapping[str, Stored]:
        self._catch_up()
        return {"horizons": self._horizons, "latest": self._latest}

    def add(self, one: Outlook) -> None:
        """All but its values are views that the next sample overwrites."""
        self._waiting.append((one.values, tuple([each.item() for each in one[1:]])))
        if len(self._waiting) == _BATCH:
            self._catch_up()

    def of(self, slot: int) -> dict[float, dict[str, float]]:
        self._catch_up()
        latest, names = self._latest.rows[slot], ANSWERS[1 : None if self._has_p_below else -1]
        shared = {name: float(latest[name]) for name in ("time", LAST_VALUE)}
        return {
            seconds: shared | {name: float(latest[name][k]) for name in names}
            for k, seconds in enumerate(self._seconds)
        }

    def _catch_up(self) -> None:
        if not self._waiting:
            return
        (values, about), self._waiting = zip(*self._waiting, strict=True), []
        time, mbps, gap, status, slots = np.array(about).T.copy()
        time.flags.writeable = mbps.flags.writeable = False  # As Arrow's are, so that each kernel is compiled once.
        outlook = Outlook(np.hstack(values), time, mbps, gap, status.astype(np.uint8), slots.astype(np.uint32))
        forecasts, current = self._horizons.advance(outlook), np.flatnonzero(status != LATE)
        chosen, from_end = np.unique(outlook.slots[current[::-1]], return_index=True)
        last, rows = current[::-1][from_end], self._latest.rows
        rows["time"][chosen], rows[LAST_VALUE][chosen] = time[last], mbps[last]
        for k, answers in enumerate(forecasts.answers.values()):
            for name, each in answers.items():
                rows[name][chosen, k] = each[last]
