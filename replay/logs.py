"""Files, folders and standard input in; batches of samples out."""

import codecs
import gzip
import logging
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from io import BufferedIOBase
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

import pyarrow as pa

from replay.formats import delimited, iperf, jsonlines
from replay.formats.blocks import blocks, chunks
from replay.formats.parts import Opener, Part
from replay.listing import FRAME, STDIN, LogFile, list_files
from replay.ordering import in_time_order
from replay.parsing.columns import NotALogError
from replay.parsing.names import without_subscriber
from replay.parsing.options import ReadOptions
from replay.parsing.tally import LogEntry, Tally
from replay.prefetch import prefetch
from replay.resampling import Resampler
from throughput_core.errors import UserError, printable
from throughput_core.samples import Samples, concatenate

log = logging.getLogger(__name__)

if TYPE_CHECKING:
    import pandas as pd

# These may hold a throughput column, or speak of one, and still are no logs.
_BYSTANDER = re.compile(r"(?i)(^|[ _-])events\.\w+$|^(readme|licen[cs]e)|\.(md|html?|kml|pdf|toml)$")


@dataclass
class Logs:
    sources: "Sequence[Path | pd.DataFrame]"
    options: ReadOptions = field(default_factory=ReadOptions)
    tally: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        self.paths = [each if isinstance(each, Path) else FRAME for each in self.sources]
        self._files = list_files(self.sources)

    @property
    def is_live(self) -> bool:
        return STDIN in self.paths

    @property
    def title(self) -> str:
        """Names the logs without saying where on the machine they are."""
        names = ("standard input" if path == STDIN else path.resolve().name for path in self.paths)
        return printable(without_subscriber(", ".join(names)))

    def protect(self, output: Path | None, is_earlier_output: Callable[[Path], bool]) -> None:
        """Refuse to overwrite a log. An earlier output that lies in a folder of logs is not read as one."""
        if not (output and output.is_file()):
            return
        for file in [each for each in self._files if os.path.samestat(each.stat(), output.stat())]:
            if file.is_named or (output.stat().st_size and not is_earlier_output(output)):
                raise UserError(f"{output} is one of the logs to read, and would be overwritten")
            self._files.remove(file)

    def __iter__(self) -> Iterator[Samples]:
        if not self.options.resample_s:
            yield from self._as_recorded()
            return
        resampler = Resampler(self.options.resample_s)
        for samples in chain(self._as_recorded(), [None]):
            if samples is not None:
                resampler.add(samples)
            if (averaged := resampler.closed(is_end=samples is None)) is not None:
                yield averaged

    def _as_recorded(self) -> Iterator[Samples]:
        total, failure = 0, None
        for file in self._files:
            name = file.name
            try:
                if not file.is_named and _BYSTANDER.search(file.path.name):
                    raise NotALogError("not a log")
                for samples in self._read(file, name):
                    total += len(samples)
                    yield samples
            except (UserError, OSError, zipfile.BadZipFile, pa.ArrowException) as error:
                cause = getattr(error, "strerror", None) or str(error)
                if file.is_named:
                    raise UserError(f"{name}: {cause}") from error
                if name not in self.tally.skipped_files:
                    log.warning("skipped %s: %s", name, cause)
                self.tally.skipped_files[name] = cause
                failure = failure or (None if isinstance(error, NotALogError) else f"{name}: {cause}")
        if not total:
            cause = failure or next(iter(self.tally.examples), None)
            if not cause and self.tally.not_samples["other_direction"]:
                cause = f"none is of the {self.options.direction}"
            where = printable(without_subscriber(", ".join(map(str, self.paths))))
            raise UserError(f"no samples in {where}" + (f" ({cause})" if cause else ""))

    def read_all(self) -> Samples:
        samples = concatenate(self)
        pa.default_memory_pool().release_unused()  # The batches, which now exist twice.
        return samples

    def read_sorted(self) -> Samples:
        """All samples, with each series in the order of its times."""
        return in_time_order(self.read_all())

    def _read(self, file: LogFile, name: str) -> Iterator[Samples]:
        entry = None
        with ExitStack() as stack:
            for converter, batches, note in _parts(file, Opener(file.label, self.options, self.tally), stack):
                if entry is None:
                    entry = self.tally.logs[name] = LogEntry(file.label, converter.plan, note)
                # The first batch shows how the rest is spelled, so only the rest is parsed ahead.
                for raw in batches if file.path == STDIN else chain(islice(batches, 1), prefetch(batches)):
                    samples, _, faults = converter.convert(raw)
                    for example in self.tally.reject(name, faults):
                        log.warning("rejected %s", example)
                    if len(samples):
                        entry.samples += len(samples)
                        yield samples


def _parts(source: LogFile, opener: Opener, stack: ExitStack) -> Iterator[Part]:
    """Tell the container by its first bytes, as names lie and a pipe has none."""
    if source.frame is not None:
        from replay.formats import columnar

        return columnar.read_frame(source.frame, opener)
    file = source.open(stack)
    magic = file.peek(4)[:4]
    if magic in (b"PAR1", b"PK\x03\x04"):
        from replay.formats import columnar, workbook  # Their libraries are slow to import.

        if not file.seekable():
            raise UserError("Parquet, xlsx and zip files cannot be read from a pipe")
        return (columnar.read_parquet if magic == b"PAR1" else workbook.read_workbook)(cast(BinaryIO, file), opener)

    is_packed = magic.startswith(b"\x1f\x8b")
    stream: BufferedIOBase = stack.enter_context(gzip.GzipFile(fileobj=file)) if is_packed else file
    rest = chunks(stream, is_live=not is_packed and not file.seekable())
    head = b""
    for piece in rest:
        head = (head + piece).removeprefix(codecs.BOM_UTF8)
        if len(head) > 4096 or re.search(rb"\S.*[\r\n]\s*\S|[^{\s]\s*[\r\n]", head):
            break
    pieces, start = chain([head], rest), head[:4096]
    if re.search(rb'"event"\s*:\s*"(start|interval|error|end)"', start) and b'"data"' in start:
        return iperf.read_stream(blocks(pieces, quotes=False), opener)
    if re.search(rb'(?m)^\s*\{\s*"(start"\s*:\s*\{|intervals"\s*:|end"\s*:\s*\{|error"\s*:)', start):
        return iperf.read_documents(pieces, opener)
    if re.search(rb"Connecting to host \S+, port \d|Server listening on \d|\[ ID\].* Interval ", start):
        return iperf.read_text(pieces, opener)
    if re.match(rb"\s*\[\s*\{", start):
        return jsonlines.read(blocks(jsonlines.lines_of_array(pieces), quotes=False), opener)
    if re.search(rb'(?m)^\s*\{\s*"', start):
        return jsonlines.read(blocks(pieces, quotes=False), opener)
    return delimited.read(blocks(pieces, quotes=True), opener)
