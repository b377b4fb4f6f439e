import pytest
from hypothesis import settings

from batch_trainer.data.dataset import Dataset
from batch_trainer.fitting.training import train
from harness.broker import Broker
from replay.simulator import simulate
from tests.support import program, write_log

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def training():
    return train(Dataset.of(simulate(ues=8, seconds=600, seed=1)), [], trials=2, seed=0)


@pytest.fixture(scope="session")
def model(training):
    return training.model


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "simulated.model"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def feed():
    return simulate(ues=5, seconds=400, seed=2)


@pytest.fixture
def log(feed, tmp_path):
    return write_log(tmp_path / "log.csv", feed)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    program("java"), program("mvn"), program("openssl")
    with Broker(tmp_path_factory.mktemp("kafka"), secured=True) as running:
        yield running
