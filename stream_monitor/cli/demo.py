"""`demo`: the whole product on simulated drive tests, with no broker and no download."""

import logging
import shutil
from pathlib import Path
from typing import Annotated

from stream_monitor.cli.options import positive
from stream_monitor.cli.settings import option
from stream_monitor.settings import RetrainSettings, RunSettings, TrainSettings
from throughput_core.errors import UserError

log = logging.getLogger(__name__)


def demo(
    folder: Annotated[Path, option("--folder", "Where its logs, model and report go.", "DIR")] = Path("demo"),
    speed: Annotated[float, option("--speed", "1 is real time.", "X", callback=positive)] = 60,
    listen: Annotated[str | None, option("--listen", "For /metrics, or off.", "HOST:PORT")] = None,
) -> None:
    """Train on simulated drive tests, replay a feed with a fault, and retrain on another."""
    from replay.logs import Logs
    from replay.parsing.options import ReadOptions
    from replay.simulator import simulate
    from stream_monitor.cli import session, study
    from throughput_core.state.archive import replacing
    from throughput_core.wire import csv_lines

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot use the folder {folder}: {error.strerror}") from error
    drives, feed = folder / "simulated-drives.csv", folder / "simulated-feed.csv"
    for path, samples in (
        (drives, simulate(12, 900, seed=1)),
        (feed, simulate(4, 1200, seed=2, change_at=600)),
        (upgraded := folder / "simulated-upgrade.csv", simulate(4, 1500, seed=3, is_upgraded=True)),
    ):
        with replacing(path) as file:
            file.write(csv_lines(samples, header=True))

    log.info("training on simulated drive tests; a first start also compiles the scoring code")
    model, report, forecasts = (folder / name for name in ("simulated.model", "report.html", "simulated-forecasts.csv"))
    study.train_and_show(Logs([drives]), model, TrainSettings(trials=10))
    log.info("replaying a simulated feed at %g×; half-way, the network loses most of its bandwidth", speed)
    settings = RunSettings(model=model, speed=speed, listen=listen, report=report, forecasts=forecasts, below_mbps=25)
    session.run_logs(settings, ReadOptions(), [feed])

    log.info("replaying the same network after an upgrade, with --retrain auto")
    shutil.rmtree(folder / "state" / "models", ignore_errors=True)  # Or a second demo would resume the first's model.
    retrain = RetrainSettings(mode="auto", trials=3)
    settings = RunSettings(model=model, speed=5 * speed, listen=listen, state=folder / "state", retrain=retrain)
    session.run_logs(settings, ReadOptions(), [upgraded])
    print(f"These figures are simulated. The report is {report}, and the forecasts are in {forecasts}")
