import numpy as np
import pyarrow as pa
from playwright.sync_api import sync_playwright

from harness.product import cli
from tests.support import program, write_log
from throughput_core.samples import with_column

MARKUP = "<img src=x onerror=alert(1)><b>$x^$"


def test_reports_open_offline_with_markup_in_a_cells_name_shown_as_text(feed, tmp_path):
    cells = pa.array([MARKUP if row % 5 else "plain" for row in range(len(feed))])
    log, model = write_log(tmp_path / "log.csv", with_column(feed, "cell_id", cells)), tmp_path / "model"
    halved = np.where(np.arange(len(feed)) % 5, 0.5, 1) * feed["throughput_mbps"].to_numpy()
    slower = write_log(
        tmp_path / "slower.csv", with_column(with_column(feed, "cell_id", cells), "throughput_mbps", halved)
    )
    commands = {
        "describe": ["--by", "cell_id"],
        "diff": [slower],
        "train": ["--out", model, "--trials", 2],
        "run": ["--model", model, "--listen", "off"],
    }
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=program("chromium")).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        for command, options in commands.items():
            report = tmp_path / f"{command}.html"
            verdict = cli(command, log, *options, "--report", report).stdout.splitlines()[-1]
            page.goto(report.as_uri())
            assert page.inner_text("h1") == verdict
            widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
            assert len(widths) >= (2 if command == "diff" else 4) and min(widths) > 1000
            assert page.locator("b").count() == 0
            assert (MARKUP in page.inner_text("body")) == (command != "train")
    assert all(url.startswith(("file:", "data:")) for url in requests)
