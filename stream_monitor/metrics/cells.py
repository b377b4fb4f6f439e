"""The network's state, and the few cells worth a label."""

from collections.abc import Mapping

from stream_monitor.metrics.page import Page
from stream_monitor.monitoring.cells.judge import STATES
from stream_monitor.monitoring.cells.monitor import Cells
from stream_monitor.monitoring.events import FAULTS

_UNKNOWN = "unknown"


def collect(page: Page, cells: Cells, events: Mapping[str, int], is_stale: bool) -> None:
    page.gauge("cells", "Cells held in memory.")(len(cells.table.keys))
    page.counter("cell_collapses", "Times that a cell has been flagged as collapsed.")(events["cell_collapsed"])
    alarms = page.counter("alarms", "Alarms on cells and the network, by the name of their event.")
    for name in FAULTS:
        alarms(events[name], event=name)
    if not is_stale:
        _network(page, cells)
        _cells(page, cells)


def _network(page: Page, cells: Cells) -> None:
    network, at_fault = cells.health.standing(None), cells.at_fault()
    page.gauge("network_degraded", "1 while the whole network is at fault.")(bool(network.state))
    cause = page.gauge("network_alarm", "1 with the likely cause, only while it is.")
    cause(1 if network.state else None, cause=network.cause or _UNKNOWN)
    rate = page.gauge("network_throughput_bytes_per_second", "What all active UEs get, each counting once.")
    rate(cells.health.network_mbps())
    page.gauge("network_level_bytes_per_second", "What they normally get.")(network.normal_mbps)
    page.gauge("collapsed_cells", "Cells that are collapsed now, exported or not.")(at_fault["collapsed"])
    counts = page.gauge("cells_at_fault", "The same for each state: degraded, collapsed and silent.")
    for state in STATES[1:]:
        counts(at_fault[state], state=state)


def _cells(page: Page, cells: Cells) -> None:
    alarm = page.gauge("cell_alarm", "1 with its state and the likely cause, only while a cell is at fault.")
    collapsed = page.gauge("cell_collapsed", "1 while a cell's active UEs get far less than its own level.")
    samples = page.gauge("cell_samples", "A cell's recent samples.")
    throughput = page.gauge("cell_throughput_bytes_per_second", "Recent mean throughput of a cell's active UEs.")
    level = page.gauge("cell_level_bytes_per_second", "What a cell's active UEs normally get.")
    ues = page.gauge("cell_usual_ues", "How many UEs are normally active in a cell.")
    mae = page.gauge("cell_mae_bytes_per_second", "Recent mean absolute error in a cell.")
    for cell in cells.notable():
        state, cause, normal_mbps, normal_ues = cell.standing
        if state:
            alarm(1, cell_id=cell.name, state=state, cause=cause or _UNKNOWN)
        collapsed(state == "collapsed", cell_id=cell.name)
        samples(cell.samples, cell_id=cell.name)
        throughput(cell.mbps, cell_id=cell.name)
        level(normal_mbps, cell_id=cell.name)
        ues(normal_ues or None, cell_id=cell.name)
        mae(cell.mae, cell_id=cell.name, predictor="adaptive")
        mae(cell.last_value_mae, cell_id=cell.name, predictor="last_value")
