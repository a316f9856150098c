"""Warnings about dependent rows that the split does not keep together. They are stored in the columns' roles."""

from collections.abc import Iterable
from shlex import quote
from typing import NamedTuple

from rulewood.data.roles import Role

# This text is stored in reports, where it distinguishes these warnings from the others.
_CONSEQUENCE = ". The split separates these rows, so the metrics may be too high; "


class SplitWarning(NamedTuple):
    """Evidence of dependent rows, the column that reports it, and the group columns, which are empty for copies."""

    column_name: str
    evidence: str
    group: tuple[str, ...] = ()

    def format_message(self) -> str:
        """Return the evidence, followed by the options that keep the rows together."""
        arguments = " ".join(f"--group {quote(name)}" for name in self.group) or "--split-by values"
        advice = f"train with {arguments}, or with --split-by row if the rows are independent"
        return f"{self.evidence}{_CONSEQUENCE}{advice}"


def list_split_warnings(roles: Iterable[Role]) -> list[str]:
    """Return a sentence for each `SplitWarning` in `roles`."""
    return [
        f'Column "{role.name}": {warning}.' for role in roles for warning in role.warnings if _CONSEQUENCE in warning
    ]
