"""Cuts a stream of bytes into blocks of whole lines, in bounded memory."""

import zlib
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from typing import NamedTuple

import numpy as np

from replay.parsing.tally import Reason
from throughput_core.errors import UserError

MAX_LINE_BYTES = 4 << 20  # Also the size of a block.
MAX_DOCUMENT_BYTES = 256 << 20
_FIRST_BYTES = 256 << 10  # The first block is read with more care, so it is small.
_LONGEST_QUOTE = 4096


class Block(NamedTuple):
    data: bytes
    first_line: int
    lines: int
    # OVERSIZE stands for one line that was dropped. CUT_SHORT marks a last line without an end.
    flaw: Reason | None = None


def chunks(stream: BufferedIOBase, is_live: bool) -> Iterator[bytes]:
    """Read a file in large pieces, and a pipe in whatever has arrived."""
    wanted = _FIRST_BYTES
    while True:
        pieces: list[bytes] = []
        size = 0
        try:
            while size < wanted and not (is_live and size) and (piece := stream.read1(wanted - size)):
                pieces.append(piece)
                size += len(piece)
        except (EOFError, zlib.error) as error:
            yield b"".join(pieces)
            raise BrokenStreamError(f"its compressed data is cut short or damaged ({error})") from error
        if not size:
            return
        yield b"".join(pieces)
        wanted = MAX_LINE_BYTES


def whole(pieces: Iterable[bytes]) -> bytearray:
    """For a JSON document, which cannot be read by lines."""
    data = bytearray()
    for piece in pieces:
        data += piece
        if len(data) > MAX_DOCUMENT_BYTES:
            raise UserError(f"one JSON document may have {MAX_DOCUMENT_BYTES >> 20} MiB: save it as one object a line")
    return data


class BrokenStreamError(UserError):
    pass


def blocks(pieces: Iterable[bytes], quotes: bool) -> Iterator[Block]:
    """With `quotes`, a block does not end inside a quoted value."""
    pending, line, is_dropping = b"", 1, False
    ends_with_cr: bool | None = None
    try:
        for piece in pieces:
            if ends_with_cr is None and (b"\n" in piece or b"\r" in piece[:-1]):
                ends_with_cr = b"\n" not in piece or piece.count(b"\r") > 2 * piece.count(b"\n") + 1
            piece = piece.replace(b"\r", b"\n") if ends_with_cr else piece
            first_end = piece.find(b"\n")
            held = pending.rfind(b"\n") + 1  # Whole lines that wait for a quote to close.
            if not is_dropping and len(pending) - held + (len(piece) if first_end < 0 else first_end) > MAX_LINE_BYTES:
                if held:
                    yield Block(pending[:held], line, count := _count(pending, "\n", held))
                    line += count
                if line == 1:
                    raise UserError(f"its first line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
                yield Block(b"", line, 1, Reason.OVERSIZE)
                pending, line, is_dropping = b"", line + 1, True
            if is_dropping:
                if first_end < 0:
                    continue
                piece, is_dropping = piece[first_end + 1 :], False
            data = pending + piece
            end = _last_end(data, quotes)
            if end:
                count = _count(data, "\n", end)
                yield Block(data[:end], line, count)
                line += count
            pending = data[end:]
    except BrokenStreamError:
        if line == 1:
            raise
        yield Block(b"", line, 1, Reason.CUT_SHORT)
        return
    if pending.strip():
        is_whole = pending.endswith((b"\n", b"\r"))
        yield Block(pending, line, pending.count(b"\n") + 1, None if is_whole else Reason.CUT_SHORT)


def _count(data: bytes, character: str, end: int) -> int:
    """Several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord(character)))


def _last_end(data: bytes, quotes: bool) -> int:
    end = data.rfind(b"\n") + 1
    if not quotes or data.find(b'"', max(end - _LONGEST_QUOTE, 0), end) < 0:
        return end
    earlier, open_quotes = end, _count(data, '"', end)
    while open_quotes % 2:
        start = data.rfind(b"\n", 0, earlier - 1) + 1
        if end - start > _LONGEST_QUOTE:
            return end  # A stray quote, and not an open value.
        earlier, open_quotes = start, open_quotes - data.count(b'"', start, earlier)
    return earlier
