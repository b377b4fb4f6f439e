import numpy as np
import psutil

from throughput_core.state.keytable import KeyTable


def resident_mb():
    return psutil.Process().memory_info().rss / 1e6


def test_a_table_holds_memory_only_for_its_rows_in_use_and_only_while_it_lives():
    """Each contest between models makes new tables, so a daemon that retrains would otherwise swell."""
    bytes(30 << 20)  # As the CLI does, which has the allocator keep what is freed.
    for _ in range(3):
        before = resident_mb()
        table = KeyTable(np.dtype("f8"), capacity=3_000_000, idle_s=60)
        table.rows[:1000] = 1
        assert resident_mb() < before + 5
        table.rows[:] = 1
        assert resident_mb() > before + 19
        del table
        assert resident_mb() < before + 5
