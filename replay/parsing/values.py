"""Turns a column, however it was typed or spelled, into numbers, names or flags."""

import re
from collections.abc import Callable, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from replay.layouts.common import RADIO_SPELLINGS
from throughput_core.errors import UserError, setting

ANDROID_UNAVAILABLE = 2147483647
MISSING_MARKS = ["", "-", "--", "---", "n/a", "na", "#n/a", "null"]
NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"

_SPACES = "\0 \t\r\n\u00a0\u202f\u200b\ufeff"
_TRUE, _FALSE = ["true", "1", "yes", "y", "t"], ["false", "0", "no", "n", "f"]


def is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type))


def trimmed(column: pa.Array) -> pa.Array:
    """Text without the space around it; a mark for "no value" becomes missing."""
    text = pc.utf8_trim(column.cast(pa.string()), _SPACES)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING_MARKS)), None, text)


def by_distinct(column: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Convert each distinct value once."""
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    converted = convert(encoded.dictionary)
    is_unchanged = converted.type == column.type and converted.equals(encoded.dictionary)
    return column if is_unchanged else converted.take(encoded.indices)


def identifiers(column: pa.Array) -> pa.Array:
    """
    >>> identifiers(pa.array(["007", "12.0", " 12", "1.50", "10,805,003", "2147483647"])).to_pylist()
    ['007', '12', '12', '1.50', '10805003', None]
    """
    if pa.types.is_floating(column.type):  # Arrow would spell a long one with an exponent.
        spelled = [f"{x:.0f}" if x.is_integer() else str(x) for x in column.fill_null(float("nan")).to_pylist()]
        column = pa.array(spelled, pa.string())
    text = trimmed(column)
    if pc.any(pc.or_(pc.match_substring(text, ".0"), pc.match_substring(text, ",0"))).as_py():
        text = pc.replace_substring_regex(text, r"^(-?\d+)[.,]0+$", r"\1")
    is_grouped = pc.match_substring_regex(text, r"^[1-9]\d{0,2}([, \x{a0}\x{202f}]\d{3})+$")
    if pc.any(is_grouped).as_py():
        text = pc.if_else(is_grouped, pc.replace_substring_regex(text, r"\D", ""), text)
    return pc.if_else(pc.is_in(text, pa.array([str(ANDROID_UNAVAILABLE), "nan", "NaN"])), None, text)


def translated(column: pa.Array, meanings: Mapping[str, str]) -> pa.Array:
    places = pc.index_in(pc.ascii_lower(trimmed(column)), pa.array(list(meanings)))
    return pa.array(list(meanings.values())).take(places)


def flags(column: pa.Array) -> pa.Array:
    meanings = dict.fromkeys(_TRUE, "true") | dict.fromkeys(_FALSE, "false")
    return translated(identifiers(column), meanings).cast(pa.bool_())


def radio_types(column: pa.Array) -> pa.Array:
    """
    >>> radio_types(pa.array(["lte", "NR_NSA", "HSPA+", "WiFi", "-"])).to_pylist()
    ['4G', '5G', '3G', 'other', None]
    """

    def generation(text: str) -> str:
        words = re.sub(r"[\W_]+", " ", text.upper())
        return next((name for name, pattern in RADIO_SPELLINGS.items() if re.search(pattern, words)), "other")

    return pa.array([text and generation(text) for text in trimmed(column).to_pylist()], pa.string())


def numbers_from_text(column: pa.Array, decimal: str) -> tuple[pa.Array, pa.Array]:
    """The numbers, and where there was text that is none.

    >>> [part.to_pylist() for part in numbers_from_text(pa.array(["1.234,5", "-", "7 x"]), ",")]
    [[1234.5, None, None], [False, False, True]]
    """
    text = pc.replace_substring(pc.utf8_normalize(trimmed(column), "NFKC"), "\u2212", "-")
    text = pc.replace_substring_regex(text, r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2")  # Accountants' negatives.
    grouping = "[" + ("." if decimal == "," else ",") + " '\u2019\u00a0\u202f]"
    is_grouped = pc.match_substring_regex(text, rf"^[+-]?[1-9]\d{{0,2}}({grouping}\d{{3}})+([{decimal}]\d*)?$")
    if pc.any(is_grouped).as_py():
        text = pc.if_else(is_grouped, pc.replace_substring_regex(text, grouping, ""), text)
    text = pc.replace_substring(text, decimal, ".")
    is_number = pc.match_substring_regex(text, NUMBER)
    return pc.if_else(is_number, text, None).cast(pa.float64()), pc.invert(is_number).fill_null(False)


def decimal_mark(columns: Iterable[pa.Array], prefers_comma: bool) -> str | None:
    """The decimal mark that the values prove; None while it makes no difference.

    `prefers_comma` says that the file's separator hints at a decimal comma.
    """
    proofs = {".": 0, ",": 0}
    doubtful = None
    for column in map(trimmed, columns):
        for mark in proofs:
            has_mark = pc.match_substring_regex(column, rf"^[-+\x{{2212}}]?[\d.,' \x{{a0}}\x{{202f}}]*\d[{mark}]\d+$")
            as_grouping = pc.match_substring_regex(column, rf"^\D?[1-9]\d{{0,2}}([{mark}]\d{{3}})+$")
            proofs[mark] += pc.sum(pc.and_not(has_mark, as_grouping)).as_py() or 0
            grouped = column.filter(as_grouping)
            if pc.any(pc.greater(pc.count_substring(grouped, mark), 1)).as_py():
                proofs["," if mark == "." else "."] += 1
            # A point is a decimal point, unless it sits among whole numbers as grouping would.
            elif len(grouped) and (mark == "," or (prefers_comma and _has_small_integers(column))):
                doubtful = grouped[0].as_py()
    if proofs["."] != proofs[","]:
        return max(proofs, key=proofs.__getitem__)
    if doubtful:
        advice = f"add {setting('decimal', '.')} or {setting('decimal', ',')}"
        raise UserError(f"'{doubtful}' could be a decimal or a number of thousands: {advice}")
    return None


def _has_small_integers(column: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(column, r"^[1-9]\d{0,2}$")).as_py())
