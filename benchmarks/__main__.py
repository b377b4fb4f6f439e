"""Runs each benchmark in a process of its own, so that none inherits another's memory, threads or failure."""

import compileall
import os
import platform
import shutil
import subprocess
import sys
import time

from benchmarks.workloads import MODELS, ROOT

ALL = (
    *("accuracy", "forecasts", "tuning", "alarms", "diff"),
    *("training", "forest", "files", "commands", "online", "reading", "feeds", "faults", "memory", "soak"),
)

if unknown := set(sys.argv[1:]) - set(ALL):
    sys.exit(f"no benchmark is called {', '.join(unknown)}; choose from {', '.join(ALL)}")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for package in ("throughput_core", "replay", "batch_trainer", "stream_monitor"):
    compileall.compile_dir(ROOT / package, quiet=1)  # As pip has done for the peers.
shutil.rmtree(MODELS, ignore_errors=True)
failed = []
for name in sys.argv[1:] or ALL:
    print(f"\n## {name}", flush=True)
    began = time.monotonic()
    if subprocess.call([sys.executable, "-u", "-c", f"from benchmarks.{name} import main; main()"]):
        failed.append(name)
    print(f"({time.monotonic() - began:.0f} s)", flush=True)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
