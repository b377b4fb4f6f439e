"""The few cells worth a label."""

from stream_monitor.metrics.page import Page
from stream_monitor.monitoring.cells import Cells


def collect(page: Page, cells: Cells, is_stale: bool) -> None:
    page.gauge("cells", "Cells held in memory.")(len(cells.table))
    page.counter("cell_collapses", "Times that a cell has been flagged as collapsed.")(cells.collapses)
    if is_stale:
        return
    page.gauge("collapsed_cells", "Cells that are collapsed now, exported or not.")(cells.collapsed_count())
    collapsed = page.gauge("cell_collapsed", "1 while a cell's active UEs get far less than its own level.")
    samples = page.gauge("cell_samples", "A cell's recent samples.")
    throughput = page.gauge("cell_throughput_bytes_per_second", "Recent mean throughput of a cell's active UEs.")
    level = page.gauge("cell_level_bytes_per_second", "What a cell's active UEs normally get.")
    mae = page.gauge("cell_mae_bytes_per_second", "Recent mean absolute error in a cell.")
    for cell in cells.notable():
        collapsed(cell.is_collapsed, cell_id=cell.name)
        samples(cell.samples, cell_id=cell.name)
        throughput(cell.mbps, cell_id=cell.name)
        level(cell.level_mbps, cell_id=cell.name)
        mae(cell.mae, cell_id=cell.name, predictor="adaptive")
        mae(cell.last_value_mae, cell_id=cell.name, predictor="last_value")
