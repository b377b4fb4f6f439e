"""The state folder: UE history and what was learned online, with the offsets that they belong to."""

import fcntl
import logging
import os
import re
import stat
import uuid
from collections.abc import Mapping
from pathlib import Path

import msgspec

from stream_monitor.migrations import checkpoint_from_version_1
from stream_monitor.pipeline import Pipeline
from throughput_core.errors import UserError, setting
from throughput_core.state.archive import DamagedError, Format, replacing
from throughput_core.state.stored import Parts, Stored

log = logging.getLogger(__name__)

FORMAT = Format("checkpoint", version=2, max_bytes=64 << 30)


class Progress(msgspec.Struct):
    """What a checkpoint knows of the topic."""

    topic: str
    offsets: dict[int, int] = {}  # For each partition, the offset up to which history is in memory.
    topic_id: str | None = None
    group: str | None = None
    committed: dict[int, int] = {}  # The broker forgets these once the group has been away for a week.


class _Info(Progress, kw_only=True):
    model: str | None
    ues: int


class StateFolder:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "checkpoint"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            found = folder.stat()
            # The checkpoint holds a pickle, so whoever can write here can run code as the daemon.
            is_open = found.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and any(folder.iterdir())
            if found.st_uid != os.geteuid() or is_open:
                raise UserError(f"the state folder {folder} must belong to this user, and be writable by no other")
            folder.chmod(0o700)
            self._lock = os.fdopen(os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600), "r+", errors="replace")
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # With a lasting name in the group, a restarted daemon gets its partitions back at once.
            self.member = self._lock.read().strip()
            if not re.fullmatch("stream-monitor-[0-9a-f]{32}", self.member):
                self.member = f"stream-monitor-{uuid.uuid4().hex}"
                self._lock.truncate(self._lock.seek(0))
                print(self.member, file=self._lock, flush=True)
        except BlockingIOError as error:
            raise UserError(f"another daemon is using the state folder {folder}") from error
        except OSError as error:
            raise UserError(f"cannot use the state folder {folder}: {error.strerror}") from error

    def close(self) -> None:
        self._lock.close()

    def save(self, pipeline: Pipeline, source: Mapping[str, Stored], progress: Progress) -> None:
        """`source` is the state that the source keeps beside the pipeline's."""
        info = _Info(**msgspec.structs.asdict(progress), model=_identity(pipeline), ues=pipeline.series_held)
        with replacing(self._path, mode=0o600) as file:
            FORMAT.write(file, info, pipeline.snapshot() | Parts(source).snapshot())

    def load(self, pipeline: Pipeline, source: Mapping[str, Stored], topic: str, group: str) -> Progress:
        """Restore what still applies. Gives how far the topic had been read."""
        if not self._path.exists():
            return Progress(topic, group=group)
        try:
            with FORMAT.read(self._path) as (version, json, arrays):
                info = msgspec.json.decode(json, type=_Info)
                arrays = checkpoint_from_version_1(arrays) if version == 1 else arrays
        except DamagedError as error:
            aside = self._path.replace(self._path.with_name("checkpoint.damaged"))
            log.error("%s; it is set aside as %s, and history will be rebuilt from the topic", error, aside)
            return Progress(topic, group=group)
        if info.topic != topic:
            raise UserError(f"{self._path} belongs to the topic '{info.topic}': use another state folder")
        if info.ues > pipeline.most_series:
            raise UserError(f"{self._path} holds {info.ues:,} UEs: raise {setting('max_ues')}, or delete it")
        is_same_model = info.model == _identity(pipeline)
        if not is_same_model:
            log.info("the model has changed since the checkpoint: history is kept, online learning starts afresh")
        for state in (pipeline, Parts(source)):
            state.restore(arrays, is_same_model)
        log.info("restored %s UEs from %s", f"{info.ues:,}", self._path)
        return Progress(topic, info.offsets, info.topic_id, group, info.committed if info.group == group else {})


def _identity(pipeline: Pipeline) -> str | None:
    return pipeline.model.identity if pipeline.model else None
