"""The faults of cells and of the network that some samples show."""

import numpy as np

from stream_monitor.daemon import BATCH_ROWS
from stream_monitor.monitoring.cells.monitor import Cells
from stream_monitor.monitoring.events import Event
from stream_monitor.pipeline import Pipeline, Unobserved
from throughput_core.features.groups import standard_history
from throughput_core.fields import TIME
from throughput_core.forecasting.horizons import Horizons
from throughput_core.samples import Samples, numbers


def faults_in(samples: Samples) -> list[tuple[Event, float]]:
    """Each one's alarm and its end, the network's first. The samples are in the order of time."""
    history = standard_history()
    pipeline, cells = Pipeline(None, history, [], Horizons(history), Unobserved()), Cells(history.series)
    faults, alarms = [], dict[str | None, Event]()
    for start in range(0, len(samples), BATCH_ROWS):
        batch = samples.slice(start, BATCH_ROWS)
        scores = pipeline.process(batch, numbers(batch, TIME))
        cells.use(pipeline.cadence)
        for event in cells.record(scores, np.zeros(len(batch), np.bool_)):
            if event.is_alarm:
                alarms.setdefault(event.cell_id, event)
            elif alarm := alarms.pop(event.cell_id, None):
                faults.append((alarm, event.time))
    faults += [(alarm, float(numbers(samples, TIME).max())) for alarm in alarms.values()]
    return sorted(faults, key=lambda fault: (fault[0].cell_id is not None, fault[0].time))
