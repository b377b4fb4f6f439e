import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay.formats import jsonlines
from replay.parsing.options import ReadOptions
from replay.parsing.tally import Tally
from throughput_core.fields import FIELDS

VALUES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(max_size=12),
    st.datetimes().map(str),
    st.sampled_from([[], {"a": 1}, "12.0", "LTE", "NaN", "\ud800", 2**70, "99999-01-01", "1/1/1 25:00"]),
)
ODD_LINES = st.one_of(
    st.dictionaries(st.sampled_from([*list(FIELDS)[:8], "other"]), VALUES, max_size=2).map(
        lambda odd: json.dumps({"ue_id": "odd", "time": 5, "throughput_mbps": 1} | odd).encode()
    ),
    st.sampled_from([b"", b" ", b"{}{}", b"{", b"null", b'{"ue_id":"\xff"}', b'{"time":1,"time":2}', b"{} 1"]),
)


@settings(max_examples=300)
@given(odd=st.lists(ODD_LINES, max_size=2))
def test_an_odd_line_never_costs_another_and_both_parsers_agree(odd):
    good = [json.dumps({"ue_id": "good", "time": k, "throughput_mbps": k / 3}).encode() for k in range(20)]
    data, results = b"\n".join([*good[:10], *odd, *good[10:]]), []
    for threshold in (600, 10**9):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(jsonlines, "_BYTES_WORTH_THREADS", threshold)
            decoder = jsonlines.LineDecoder.for_feed(ReadOptions(), Tally())
            results.append(decoder.converter.convert(decoder.decode(data)))
    (samples, lines, faults), careful = results
    pd.testing.assert_frame_equal(samples.to_pandas(), careful.samples.to_pandas())
    assert (lines.tolist(), faults) == (careful.lines.tolist(), careful.faults)
    assert samples.to_pandas().query("ue_id == 'good'")["throughput_mbps"].tolist() == [k / 3 for k in range(20)]
    assert len(lines) + len(faults) == 20 + sum(bool(line.strip()) for line in odd)
