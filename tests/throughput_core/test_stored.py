import numpy as np

from throughput_core.state.stored import Stored


class Before(Stored):
    STORED = ("rows", "retired")

    def __init__(self):
        self.rows = np.array([(1, 2, [3, 4], 9)], [("a", "f4"), ("b", "f4"), ("lags", "f4", 2), ("gone", "f4")])
        self.retired = np.ones(2)


class After(Stored):
    STORED = ("added", "rows")

    def __init__(self):
        self.rows = np.array([(7, 0, [0, 0, 8], 0)], [("new", "i8"), ("b", "f8"), ("lags", "f4", 3), ("a", "f4")])
        self.added = np.array([5.0])


def test_fields_are_restored_by_name_and_new_ones_keep_their_defaults():
    after = After()
    after.restore(Before().snapshot())
    assert [after.rows[name][0].tolist() for name in ("a", "b", "lags", "new")] == [1, 2, [3, 4, 8], 7]
    assert after.added.tolist() == [5]
