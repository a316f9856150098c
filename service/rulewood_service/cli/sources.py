"""The `import` command, and the `sources` command, whose subcommands' docstrings are their `--help` text."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from rulewood.evaluation import format_count
from rulewood_service.cli.output import Printer, print_json, print_warning
from rulewood_service.cli.parameters import AuthorOption, JsonFlag, resolve_author
from rulewood_service.cli.progress import show_progress_bar
from rulewood_service.spec import ReadOptions
from rulewood_service.store.database import LazyStore, Store
from rulewood_service.workflows.datasets import sources
from rulewood_service.workflows.datasets.loader import import_file

SourceNameArgument = Annotated[str, Parameter(help="The source's name.")]

sources_app = App(name="sources", version_flags=[])


def import_table(
    file: Annotated[Path, Parameter(help="A CSV, TSV, gzip, xlsx, JSON Lines or Parquet file.")],
    /,
    *,
    into: Annotated[str, Parameter(help="A database URL, or a registered source.")],
    table: Annotated[str, Parameter(help="The table to create.")],
    replace: Annotated[bool, Parameter(help="Overwrite the table if it exists.")] = False,
    text: Annotated[tuple[str, ...], Parameter(help="A column to import as text, without type inference.")] = (),
    read_options: Annotated[ReadOptions | None, Parameter(name="*")] = None,
    json: JsonFlag = False,
) -> None:
    """Load a file into a new SQL table, and print the row count and the column types."""
    with LazyStore() as store, show_progress_bar() as progress:
        result = import_file(store, file, read_options or ReadOptions(), into, table, replace, text, progress)
    if json:
        print_json({"table": table, **result._asdict()})
        return
    printer = Printer()
    printer.print_line((format_count(result.rows, "row"), "bold"), f" imported into {table}")
    printer.print_line()
    printer.print_table(["Column", "Type"], result.columns.items())


@sources_app.default
@sources_app.command(name="list")
def list_sources(*, json: JsonFlag = False) -> None:
    """List the registered sources."""
    with LazyStore() as store:
        registered_sources = sources.list_sources(store)
    if json:
        print_json(registered_sources)
    elif registered_sources:
        rows = [[source.name, source.url, source.password_env or ""] for source in registered_sources]
        Printer().print_table(["Source", "URL", "Password in"], rows)
    else:
        print_warning("There are no sources yet. Run `rulewood sources add NAME URL`.")


@sources_app.command(name="add")
def add_source(
    name: SourceNameArgument,
    url: Annotated[str, Parameter(help="The database URL. A password in it is not stored.")],
    /,
    *,
    password_env: Annotated[str | None, Parameter(help="The environment variable that holds the password.")] = None,
    replace: Annotated[bool, Parameter(help="Replace the URL if the name is already registered.")] = False,
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Register a database under a name, for use as --source NAME."""
    with LazyStore() as store, show_progress_bar() as progress:
        source = sources.add_source(store, name, url, password_env, replace, resolve_author(by), progress)
    if json:
        print_json(source)
    else:
        Printer().print_line(f"Source {name} is {source.url}.")


@sources_app.command(name="remove")
def remove_source(name: SourceNameArgument, /, *, json: JsonFlag = False) -> None:
    """Unregister a source. Its database is not modified."""
    with Store() as store:
        sources.remove_source(store, name)
    if json:
        print_json({"removed": name})
    else:
        print(f"Source {name} is removed.")
