"""The state folder's last few models, with why each was made and how it did."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from stream_monitor.retraining.evaluation import Result
from throughput_core.errors import UserError
from throughput_core.forest.model import Model
from throughput_core.state.archive import replacing

log = logging.getLogger(__name__)

RECORD_VERSION = 1
_KEPT = 5
_Identity = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{12}$")]


class Entry(msgspec.Struct):
    model: _Identity
    time: float  # The samples' own, when it was made.
    why: str
    samples: int
    outcome: str = "in_shadow"
    results: list[Result] = []  # In shadow, against the model that was then in use.


class _Contents(msgspec.Struct):
    version: int
    given: _Identity  # The user's own model, which the promoted one stands in for.
    promoted: _Identity | None = None
    on_probation_against: _Identity | None = None
    models: list[Entry] = []  # Oldest first.


class Record:
    def __init__(self, state: Path, given: Model) -> None:
        self._folder, self._given = state / "models", given
        self._path = self._folder / "record.json"
        self._contents = self._read() or _Contents(RECORD_VERSION, given.identity)
        for entry in self._contents.models:
            entry.outcome = "interrupted" if entry.outcome == "in_shadow" else entry.outcome
        if self._contents.given != given.identity:
            self.override(given)

    def resume(self) -> tuple[Model, Model | None]:
        """The model to use, and the one that it is still on probation against."""
        promoted, earlier = self._contents.promoted, self._contents.on_probation_against
        try:
            model = self._load(promoted) if promoted else self._given
        except UserError as error:
            log.error("%s; going back to the given model", error)
            self.override(self._given)
            return self._given, None
        if promoted:
            log.info("resuming the promoted model %s in place of %s", promoted, self._given.identity)
        with suppress(UserError):
            return model, self._load(earlier) if earlier else None
        return model, None

    def entry(self, model: Model) -> Entry | None:
        return next((each for each in self._contents.models[::-1] if each.model == model.identity), None)

    def path_of(self, identity: str) -> Path:
        return self._folder / f"{identity}.model"

    def add(self, model_file: bytes, time: float, why: str, samples: int) -> Model:
        arriving = self._folder / "arriving"
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with replacing(arriving) as file:
                file.write(model_file)
            model = Model.load(arriving)
            arriving.replace(self.path_of(model.identity))
        except OSError as error:
            raise UserError(f"cannot keep a model in {self._folder}: {error.strerror}") from error
        self._contents.models.append(Entry(model.identity, time, why, samples))
        self._write()
        return model

    def settle(self, model: Model, outcome: str, results: list[Result] | None = None) -> None:
        if entry := self.entry(model):
            entry.outcome, entry.results = outcome, results or entry.results
        self._write_if_possible()

    def promote(self, model: Model, earlier: Model) -> None:
        """Raises unless a restart would use it too."""
        before = self._contents
        self._contents = msgspec.structs.replace(before, promoted=model.identity, on_probation_against=earlier.identity)
        try:
            self._write()
        except UserError:
            self._contents = before
            raise

    def keep(self, model: Model) -> None:
        """The probation has ended in its favour. If that cannot be written, a restart repeats the probation."""
        self._contents.promoted = None if model.identity == self._given.identity else model.identity
        self._contents.on_probation_against = None
        self._write_if_possible()

    def override(self, given: Model) -> None:
        self._given, self._contents = given, _Contents(RECORD_VERSION, given.identity, models=self._contents.models)
        self._write_if_possible()

    def _load(self, identity: str) -> Model:
        return self._given if identity == self._given.identity else Model.load(self.path_of(identity))

    def _read(self) -> _Contents | None:
        try:
            text = self._path.read_bytes()
            if msgspec.json.decode(text, type=dict).get("version", 0) != RECORD_VERSION:
                raise UserError(f"{self._path} is of another format version: upgrade stream-monitor")
            return msgspec.json.decode(text, type=_Contents)
        except FileNotFoundError:
            return None
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            log.error("%s cannot be read, so the given model is used: %s", self._path, error)
            return None

    def _write_if_possible(self) -> None:
        try:
            if self._folder.is_dir():
                self._write()
        except UserError as error:
            log.error("%s", error)

    def _write(self) -> None:
        contents = self._contents
        in_use = {contents.promoted, contents.on_probation_against, self._given.identity}
        winners = [each.model for each in contents.models if each.outcome == "won"]
        wanted = in_use | {each.model for each in contents.models[-_KEPT:]} | set(winners[-1:])
        contents.models = [each for each in contents.models if each.model in wanted]
        with replacing(self._path) as file:
            file.write(msgspec.json.format(msgspec.json.encode(contents)) + b"\n")
        for path in self._folder.glob("[0-9a-f]" * 12 + ".model"):
            if path.stem not in wanted:
                path.unlink(missing_ok=True)
