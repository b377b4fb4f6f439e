"""The logs that need no options: a small table for each tool."""

from replay.layouts import gnettrack, gophers, lumos5g, srsran

LAYOUTS = (
    gnettrack.LAYOUT,
    gnettrack.DATA_TEST,
    lumos5g.LAYOUT,
    gophers.LAYOUT,
    srsran.UE_METRICS,
    srsran.GNB,
    srsran.COLOSSEUM,
)
