"""The logs that need no options: a small table for each tool."""

from replay.layouts import gnettrack, gophers, lumos5g

LAYOUTS = (gnettrack.LAYOUT, lumos5g.LAYOUT, gophers.LAYOUT)
