"""Keeps a plot by group readable."""

from throughput_core.jit import Array

_GROUPS = 25


def largest(members: dict[str, Array]) -> tuple[dict[str, Array], str]:
    """The largest groups, and what a title should add if there are more."""
    kept = set(sorted(members, key=lambda label: -len(members[label]))[:_GROUPS])
    suffix = f" (the {_GROUPS} largest of {len(members):,})" if len(members) > _GROUPS else ""
    return {label: rows for label, rows in members.items() if label in kept}, suffix
