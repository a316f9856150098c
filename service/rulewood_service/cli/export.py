"""The `export` command."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulewood.core import RulewoodError
from rulewood.export import DialectName, ExportFormat, SqlTarget
from rulewood_service.cli.output import print_json, print_warning
from rulewood_service.cli.parameters import JsonFlag, ModelArgument, VersionOption
from rulewood_service.store.database import Store
from rulewood_service.workflows.export.exporter import export_version


def write_export(
    model: ModelArgument,
    /,
    *,
    format: Annotated[ExportFormat, Parameter(help="The export format.")],
    dialect: Annotated[DialectName | None, Parameter(help="For sql: the dialect. By default, the source's.")] = None,
    table: Annotated[str, Parameter(help="For sql: the table to read. By default, the training source.")] = "",
    key: Annotated[tuple[str, ...], Parameter(help="For sql: a column to select. By default, the model's key.")] = (),
    output: Annotated[Path | None, Parameter(help="The file to write. By default, standard output.")] = None,
    version: VersionOption = None,
    json: JsonFlag = False,
) -> None:
    """Export a version to the file `output`, or to standard output."""
    if format == "xlsx" and output is None and (json or sys.stdout.isatty()):
        raise RulewoodError("The xlsx format is binary, so it cannot be printed as text. Name a file with --output.")
    # Exporting a large model allocates millions of objects and no garbage. Collection would take 25% of the time.
    with Store() as store, _disable_garbage_collection():
        export = export_version(store, model, version, format, SqlTarget(dialect, table, key))
        if output:
            export.save(store, output)
    metadata = {"model": model, "version": export.version, "format": format}
    if output:
        if json:
            print_json(metadata | {"output": str(output)})
        else:
            print_warning(f"Version {export.version} of {model} is written to {output}.")
    elif json:
        print_json(metadata | {"content": export.content.decode()})
    else:
        sys.stdout.buffer.write(export.content)


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
