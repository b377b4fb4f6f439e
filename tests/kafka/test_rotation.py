import subprocess
import threading
import time

import pandas as pd
import pytest

from harness.product import Running, read_scores
from tests.kafka.test_messages import sample
from tests.support import program


@pytest.mark.parametrize("how", ["compress", "compress\ncreate 600", "compress\ndelaycompress", "copytruncate"])
def test_logrotate_loses_no_score(broker, tmp_path, how):
    topic, scores, count = broker.topic(1), tmp_path / "scores.csv", 6000
    (tmp_path / "rotation").write_text(f"{scores} {{\nrotate 99\nmissingok\nnotifempty\n{how}\n}}\n")
    rotate = [program("logrotate"), "--force", "--state", tmp_path / "status", tmp_path / "rotation"]

    def steadily():
        for number in range(count):
            time.sleep(0.0005)
            yield b"a", sample("a", number)

    feed = ["--kafka", broker.address, "--topic", topic, "--group", topic, "--river", "off"]
    with Running(tmp_path, *feed, "--scores", scores) as daemon:
        broker.send(topic, [(b"b", sample("b", 0))])
        daemon.wait_until("samples_total")
        sender = threading.Thread(target=broker.send, args=(topic, steadily()))
        sender.start()
        while sender.is_alive():
            subprocess.run(rotate, check=True, capture_output=True)
            time.sleep(0.4)
        daemon.wait_until("samples_total", count + 1)
        daemon.stop()
    files = [path for path in tmp_path.glob("scores.csv*") if path.stat().st_size]
    assert len(files) > 3 and not any("backup" in path.name for path in files)
    assert set(pd.concat(map(read_scores, files))["offset"]) == set(range(count + 1))
