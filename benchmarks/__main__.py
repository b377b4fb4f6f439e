import importlib
import os
import platform
import sys

ALL = (
    "accuracy",
    "forecasts",
    "alarms",
    "diff",
    "forest",
    "files",
    "online",
    "reading",
    "training",
    "feeds",
    "faults",
    "memory",
    "soak",
)

if unknown := set(sys.argv[1:]) - set(ALL):
    sys.exit(f"no benchmark is called {', '.join(unknown)}; choose from {', '.join(ALL)}")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for name in sys.argv[1:] or ALL:
    print(f"\n## {name}", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
