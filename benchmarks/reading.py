"""Reading alone, and the memory that a very large log takes."""

import pyarrow.csv

from benchmarks.workloads import DATA, SCRATCH, fleet_file, model_file, product, side_by_side
from replay.logs import Logs


def drive_test_file(copies=150):
    """G-NetTrack's own layout, with ten of its 26 columns unused."""
    path = SCRATCH / "drive-test.csv"
    logs = [each.read_bytes().split(b"\n", 1) for each in sorted((DATA / "ucc-5g/test").iterdir())]
    path.write_bytes(logs[0][0] + b"\n" + b"".join(body for _, body in logs) * copies)
    return path


def main():
    for path in (fleet_file(5000, 2_000_000), drive_test_file()):
        logs = Logs([path])
        next(iter(logs))
        plan = next(iter(logs.tally.logs.values())).plan
        same = pyarrow.csv.ConvertOptions(
            include_columns=[plan.header[at] for at in plan.places], null_values=["", "-"]
        )
        seconds = side_by_side(
            {
                "product": lambda path=path: sum(map(len, Logs([path]))),
                "PyArrow": lambda path=path, same=same: pyarrow.csv.read_csv(path, convert_options=same),
            },
            rounds=5,
        )
        own, peer = seconds.values()
        print(
            f"{plan.layout}, {path.stat().st_size / 1e6:.0f} MB: {own:.2f} s, {own / peer:.1f}× PyArrow's {peer:.2f} s"
        )

    large = fleet_file(20_000, 10_000_000)
    done = product("run", large, "--model", model_file(), "--listen", "127.0.0.1:0")
    print(f"run on {large.stat().st_size / 1e9:.1f} GB: {done.seconds:.0f} s, peak {done.peak_mb:.0f} MB")
