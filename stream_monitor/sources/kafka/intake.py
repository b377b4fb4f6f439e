"""From polled messages to the pipeline: decode, merge by time, resample."""

import logging
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from replay.formats.jsonlines import LineDecoder
from replay.parsing.options import ReadOptions
from replay.parsing.tally import Tally
from replay.resampling import Resampler
from stream_monitor.daemon import BATCH_ROWS, Daemon
from stream_monitor.outputs.output import Origins
from stream_monitor.pipeline import Pipeline
from stream_monitor.sources.kafka.merge import Merge
from stream_monitor.sources.kafka.messages import decode
from stream_monitor.sources.kafka.partitions import Divided
from stream_monitor.sources.kafka.rejections import Rejections
from stream_monitor.sources.kafka.ue_partitions import UePartitions
from stream_monitor.status import KafkaStatus
from stream_monitor.throttle import THROTTLED
from throughput_core.fields import TIME
from throughput_core.forest.model import Model
from throughput_core.jit import Array
from throughput_core.samples import Samples, numbers, with_column
from throughput_core.state.stored import Stored

log = logging.getLogger(__name__)

WARM_UP, REPEAT, NEW = range(3)
_KIND, _ORIGIN = "kind", "\0origin "


class Decoders:
    def __init__(self, options: ReadOptions, tally: Tally) -> None:
        self._options, self._tally = options, tally

    def read_for(self, model: Model | None) -> None:
        options = self._options.for_model(model)
        self.counting = LineDecoder.for_feed(options, self._tally)
        self.silent = LineDecoder.for_feed(options, Tally())  # For messages that were counted before.


class Intake:
    def __init__(
        self, daemon: Daemon, pipeline: Pipeline, decoders: Decoders, status: KafkaStatus, resample_s: float | None
    ) -> None:
        self._daemon, self._pipeline, self._decoders, self._status = daemon, pipeline, decoders, status
        self.merge, self._ue_partitions = Merge(), UePartitions(pipeline.history)
        self._resampler, self._resampling = Resampler(resample_s) if resample_s else None, NEW

    @property
    def state(self) -> Mapping[str, Stored]:
        return {"ue_partitions": self._ue_partitions, **({"resampler": self._resampler} if self._resampler else {})}

    def take(self, messages: Divided, rejections: Rejections) -> int:
        """Gives how many lines the messages held."""
        lines = 0
        for kind, own in ((REPEAT, messages.repeats), (WARM_UP, messages.warm_up), (NEW, messages.new)):
            if not own:
                continue
            samples, origins, rejected = decode(own, self._decoders.counting if kind == NEW else self._decoders.silent)
            lines += len(samples) + len(rejected)
            if kind == NEW:
                rejections.note(rejected, accepted=len(samples))
            if kind == WARM_UP:
                self._resample(samples, origins, kind)
            else:
                self.merge.add(samples, {**origins, _KIND: np.full(len(samples), kind)}, self._pipeline.cadence)
        return lines

    def release(self, unread: Collection[int]) -> None:
        if merged := self.merge.release(unread):
            samples, kinds = merged.samples, merged.origins[_KIND]
            origins: Origins = {name: values for name, values in merged.origins.items() if name != _KIND}
            if (is_repeat := kinds == REPEAT).any():
                self._resample(samples.filter(is_repeat), _rows(origins, is_repeat), REPEAT)
                samples, origins = samples.filter(~is_repeat), _rows(origins, ~is_repeat)
            self._resample(samples, origins, NEW)

    def drain(self) -> None:
        """Score every period that the released samples have ended."""
        if self._resampler and (rows := self._resampler.closed()) is not None:
            names = [name for name in rows.schema.names if name.startswith(_ORIGIN)]
            origins = {name.removeprefix(_ORIGIN): np.array(rows[name]) for name in names}
            self._score(rows.drop_columns(names), origins, self._resampling)

    def forget(self, partition: int) -> None:
        self._ue_partitions.forget(partition)
        self.give_up(partition)

    def open_since(self, partition: int) -> int | None:
        return self._resampler.open_since(_ORIGIN + "partition", partition) if self._resampler else None

    def give_up(self, partition: int) -> bool:
        if self._resampler:  # Whoever reads the partition next will end its open periods.
            self.drain()
            self._resampler.forget(_ORIGIN + "partition", partition)
        return not self._resampler

    def _resample(self, samples: Samples, origins: Origins, kind: int) -> None:
        if not (self._resampler and len(samples)):
            self._score(samples, origins, kind)
            return
        if kind != self._resampling:
            self.drain()
            self._resampling = kind
        for name, values in origins.items():
            samples = with_column(samples, _ORIGIN + name, pa.array(values))
        self._resampler.add(samples, is_in_order=kind != WARM_UP, offsets=origins["offset"])
        if self._resampler.is_due:
            self.drain()

    def _score(self, samples: Samples, origins: Origins, kind: int) -> None:
        for start in range(0, len(samples), BATCH_ROWS):
            batch, own = samples.slice(start, BATCH_ROWS), _rows(origins, slice(start, start + BATCH_ROWS))
            if kind == WARM_UP:
                features = self._pipeline.warm_up(batch)
            elif kind == REPEAT:
                features = self._pipeline.process(batch, numbers(batch, TIME), is_repeat=True).features
            else:
                features = self._daemon.process(batch, numbers(batch, TIME), own).features
            strays = self._ue_partitions.note(features, own["partition"])
            for at in strays if kind == NEW else ():
                self._status.ues_on_two_partitions += 1
                message = "partition %d, offset %d: its UE was also seen on another partition; key messages by UE"
                log.warning(message, own["partition"][at], own["offset"][at], extra=THROTTLED)


def _rows(origins: Origins, rows: Array | slice) -> Origins:
    return {name: values[rows] for name, values in origins.items()}
