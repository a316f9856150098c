"""Parameter types and argument parsing that several commands share."""

from collections.abc import Iterable
from typing import Annotated

from cyclopts import Parameter, validators

from rulewood.core import RulewoodError
from rulewood_service.spec import Source
from rulewood_service.workflows.keys import get_login_name

ModelArgument = Annotated[str, Parameter(help="The model's name.")]
VersionOption = Annotated[int | None, Parameter(help="The version number. By default, the live version.")]
TopOption = Annotated[
    int | None, Parameter(help="Show only this many rules, by row count.", validator=validators.Number(gte=1))
]
SourceOptions = Annotated[Source | None, Parameter(name="*", group="Source")]
ClusterOption = Annotated[str | None, Parameter(help="The address of a Dask scheduler, to distribute the rows.")]
ReasonOption = Annotated[str, Parameter(help="The reason to record in the history.")]
JsonFlag = Annotated[bool, Parameter(help="Print one JSON value.")]
AuthorOption = Annotated[str | None, Parameter(help="The author to record in the history. By default, the login name.")]


def resolve_author(author: str | None = None) -> str:
    """Return `author` without surrounding whitespace, or the login name if it is None or blank."""
    return (author or "").strip() or get_login_name()


def parse_assignments(assignments: Iterable[str], option_name: str, syntax: str) -> dict[str, str]:
    """Parse the `NAME=VALUE` arguments of a repeated option. For a repeated name, the last value is kept.

    Raises:
        RulewoodError: An argument has no "=". The message quotes `option_name` and `syntax`.
    """
    values_by_name = {}
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise RulewoodError(f'{option_name} takes {syntax}, got "{assignment}".')
        values_by_name[name] = value
    return values_by_name
