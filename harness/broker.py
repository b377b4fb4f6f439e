"""A real Apache Kafka broker on loopback. `make kafka` runs this module."""

import fcntl
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from harness.ports import free_port

POM = Path(__file__).with_name("pom.xml")
JARS = Path(__file__).parents[1] / ".cache" / "kafka"
USER, PASSWORD = "monitor", "correct-horse-battery"


def download():
    JARS.mkdir(parents=True, exist_ok=True)
    with (JARS / "resolved.xml").open("a+") as resolved:
        fcntl.flock(resolved, fcntl.LOCK_EX)
        resolved.seek(0)
        if resolved.read() != POM.read_text():
            for jar in JARS.glob("*.jar"):
                jar.unlink()
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={JARS}"]
            subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", POM, *goal], check=True)
            resolved.truncate(0)
            resolved.write(POM.read_text())


class Broker:
    """With `secured`, it also listens with SASL over TLS and with mutual TLS. `joining` is another of its cluster."""

    def __init__(self, folder, port=None, secured=False, joining=None, settings=None):
        download()
        self.folder, self.port = Path(folder), port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder.mkdir(exist_ok=True)
        self.controller = joining.controller if joining else f"127.0.0.1:{free_port()}"
        self.cluster_id = joining.cluster_id if joining else uuid.uuid4().hex[:21] + "A"
        listeners = {"PLAINTEXT": self.address}
        settings = {
            "process.roles": "broker" if joining else "broker,controller",
            "node.id": 2 if joining else 1,
            "controller.quorum.voters": f"1@{self.controller}",
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",
            "log.dirs": self.folder / "data",
            "num.partitions": 4,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "log.retention.bytes": 2 << 30,
        } | (settings or {})
        if secured:
            self.sasl_address, self.mutual_address = (f"127.0.0.1:{free_port()}" for _ in range(2))
            listeners |= {"SASL_SSL": self.sasl_address, "SSL": self.mutual_address}
            settings |= self._security()
        settings["advertised.listeners"] = ",".join(f"{name}://{at}" for name, at in listeners.items())
        settings["listeners"] = settings["advertised.listeners"] + (
            "" if joining else f",CONTROLLER://{self.controller}"
        )
        self._settings = self.folder / "server.properties"
        self._settings.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        storage = ["format", "--cluster-id", self.cluster_id, "--config", self._settings]
        scram = ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"]
        if self._java("kafka.tools.StorageTool", *storage, *scram).wait():
            raise RuntimeError((self.folder / "broker.log").read_text())

    def _security(self):
        import trustme

        folder = self.folder
        files = ["-keyout", folder / "ca.key", "-out", folder / "ca.pem"]  # As most guides make a CA.
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=Test CA", *files]
        subprocess.run(request, check=True, capture_output=True)
        authority = trustme.CA.from_pem((folder / "ca.pem").read_bytes(), (folder / "ca.key").read_bytes())
        for name, identity in (("server", "127.0.0.1"), ("client", "client.example")):
            issued = authority.issue_cert(identity)
            (folder / f"{name}.pem").write_bytes(_pkcs8(issued.private_key_pem) + issued.cert_chain_pems[0].bytes())
        login = "org.apache.kafka.common.security"
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "server.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.pem",
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{login}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{login}.scram.ScramLoginModule required;",
        }

    def _java(self, *arguments):
        options = [
            "-Xmx768m",
            "-XX:+UseSerialGC",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        ]
        with (self.folder / "broker.log").open("a") as log:
            return subprocess.Popen(["java", *options, "-cp", JARS / "*", *arguments], stdout=log, stderr=log)

    def start(self):
        self.process = self._java("kafka.Kafka", self._settings)
        deadline = time.monotonic() + 90
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)), closing(self.admin()):
                return self
            time.sleep(0.2)
        self.process.kill()
        raise RuntimeError(f"Kafka did not start:\n{(self.folder / 'broker.log').read_text()}")

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    __enter__ = start

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def topic(self, partitions=4, name=None, **configs):
        """`partitions` is their number, or the broker of each."""
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        if isinstance(partitions, int):
            layout = {"num_partitions": partitions, "replication_factor": 1}
        else:
            layout = {"assignments": {number: [node] for number, node in enumerate(partitions)}}
        with closing(self.admin()) as admin:
            admin.create_topics({name: layout | {"configs": configs}})
        return name

    def send(self, topic, messages, partition=None, **settings):
        """Each message is a key and a value."""
        with closing(KafkaProducer(bootstrap_servers=self.address, linger_ms=20, **settings)) as producer:
            for sent in [producer.send(topic, value, key, partition=partition) for key, value in messages]:
                sent.get(60)

    def read(self, topic):
        with closing(
            KafkaConsumer(bootstrap_servers=self.address, auto_offset_reset="earliest", enable_auto_commit=False)
        ) as consumer:
            partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            records, count = [], sum(consumer.end_offsets(partitions).values())
            while len(records) < count:
                records += [record for batch in consumer.poll(500).values() for record in batch]
            return records


def _pkcs8(key):
    """Kafka reads no other form of private key."""
    from cryptography.hazmat.primitives import serialization as forms

    loaded = forms.load_pem_private_key(key.bytes(), None)
    return loaded.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())


if __name__ == "__main__":
    if not (shutil.which("java") and shutil.which("mvn")):
        sys.exit("Kafka needs Java 17 or later, and Maven to download it")
    with tempfile.TemporaryDirectory() as scratch, Broker(scratch, 9092) as broker, suppress(KeyboardInterrupt):
        print(f"Kafka listens on {broker.address}. Ctrl-C stops it and deletes its data.", flush=True)
        broker.process.wait()
