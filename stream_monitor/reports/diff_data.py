"""What `diff` gives to programs: JSON, and GeoJSON (RFC 7946)."""

import logging
from pathlib import Path
from typing import Any

import msgspec

from batch_trainer.studies.diff.findings import Diff
from throughput_core.fields import LATITUDE, LONGITUDE
from throughput_core.state.archive import replacing

log = logging.getLogger(__name__)


def summary(diff: Diff) -> dict[str, Any]:
    """NaN is encoded as null."""
    (overall,) = diff.overall.to_dict("records")
    return {"overall": overall, "cells": diff.cells.to_dict("index"), "places": diff.places.to_dict("records")}


def write_geojson(path: Path, diff: Diff) -> None:
    if diff.places.empty:
        log.warning("%s holds no places, as the two sides have no positions in common", path)
    centres = (diff.places[name].to_numpy() for name in (LATITUDE, LONGITUDE))
    outlines = diff.grid.outlines(*centres).round(6).tolist() if diff.grid else []
    features = [
        {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [outline]}, "properties": place}
        for outline, place in zip(outlines, diff.places.to_dict("records"), strict=True)
    ]
    with replacing(path) as file:
        file.write(msgspec.json.encode({"type": "FeatureCollection", "features": features}) + b"\n")


def is_geojson(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"FeatureCollection"' in file.read(100)
