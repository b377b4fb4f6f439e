"""A feed scored through crashes, a broker restart and a rebalance. The benchmarks run a longer one."""

import random
import threading
import time

import pandas as pd

from harness.product import Running, cli, read_scores, wait_for
from replay.publisher import publish
from throughput_core.kafka.connection import Connection
from throughput_core.kafka.producer import Producer

ORIGIN = ["partition", "offset", "position"]


def fault_run(broker, folder, model_file, played, kills):
    """Gives the disturbed run's scores, repeats included, and an undisturbed run's."""
    topic, chance = broker.topic(), random.Random(0)
    common = ["--kafka", broker.address, "--topic", topic, "--model", model_file]

    def options(name):
        state = ["--state", folder / name, "--checkpoint-every", 1]
        return [*common, "--group", topic, *state, "--scores", folder / f"{name}.csv"]

    batches = list(played)
    rounds = [
        batches[k * len(batches) // (kills + 3) : (k + 1) * len(batches) // (kills + 3)] for k in range(kills + 3)
    ]

    def send():
        producer = Producer(Connection(broker.address), topic, threading.Event())
        publish(rounds.pop(0), producer, keep_times=True)
        producer.close()

    def meanwhile_send():
        sender = threading.Thread(target=send)
        sender.start()
        return sender

    for _ in range(kills):
        with Running(folder, *options("first")) as daemon:
            daemon.wait_until("ready")
            sender = meanwhile_send()
            daemon.wait_until("samples_total")
            time.sleep(chance.uniform(0, 1.5))
        sender.join()

    with Running(folder, *options("first")) as daemon:
        daemon.wait_until("ready")
        broker.stop()
        wait_for(lambda: daemon.get("/readyz")[0] == 503)
        assert daemon.get("/healthz")[0] == 200
        broker.start()
        send()
        daemon.wait_until("ready")
        with Running(folder, *options("second")) as second:
            second.wait_until("assigned_partitions")
            sender = meanwhile_send()
            second.wait_until("samples_total")
            second.stop()
        sender.join()
        send()
        daemon.wait_until("assigned_partitions", 4)
        daemon.stop()
    cli("run", *options("first"), "--stop-at-end", "--listen", "off")

    cli("run", *common, "--group", f"{topic}-calm", "--stop-at-end", "--listen", "off", "--scores", folder / "calm.csv")
    disturbed = pd.concat([read_scores(folder / f"{name}.csv") for name in ("first", "second")])
    return disturbed, read_scores(folder / "calm.csv")
