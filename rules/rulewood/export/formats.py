"""The export formats, and the dispatch to their modules. Only the module of the requested format is imported."""

from typing import Literal, NamedTuple

from rulewood.core.errors import RulewoodError, format_suggestion
lazy from rulewood.export.context import ExportContext
lazy from rulewood.export.dmn import render_dmn
lazy from rulewood.export.dot import render_dot
lazy from rulewood.export.jdm import render_jdm
lazy from rulewood.export.markdown import render_markdown
lazy from rulewood.export.pmml import render_pmml
lazy from rulewood.export.python import render_python
lazy from rulewood.export.serialization import render_json
lazy from rulewood.export.sql import render_sql
lazy from rulewood.export.svg import render_svg
lazy from rulewood.export.xlsx import render_xlsx

ExportFormat = Literal["sql", "python", "jdm", "dmn", "pmml", "json", "xlsx", "markdown", "dot", "svg"]
DialectName = Literal["sqlite", "postgresql", "mariadb", "mysql", "duckdb"]


class ExportError(RulewoodError, ValueError):
    """A format cannot express the rules exactly, or the export arguments are invalid."""


class SqlTarget(NamedTuple):
    """The input of exported SQL: `query` if it is set, or else `table`, or else a table with the model's name."""

    dialect: DialectName | None = None
    """SQLite if None."""
    table: str = ""
    key: tuple[str, ...] = ()
    """The key columns to select. The model's key is used if this is empty."""
    query: str = ""


class FileType(NamedTuple):
    """The display name, file name suffix and media type of a format."""

    title: str
    suffix: str
    media_type: str


class _Limitation(NamedTuple):
    formats: tuple[ExportFormat, ...]
    reason: str
    alternative_formats: str


EXPORT_FORMATS: dict[ExportFormat, FileType] = {
    "sql": FileType("SQL", ".sql", "application/sql"),
    "python": FileType("Python", ".py", "text/x-python"),
    "jdm": FileType("GoRules JDM", ".jdm.json", "application/json"),
    "dmn": FileType("DMN 1.3", ".dmn", "application/xml"),
    "pmml": FileType("PMML 4.4", ".pmml", "application/xml"),
    "json": FileType("Rulewood JSON", ".json", "application/json"),
    "xlsx": FileType(
        "Excel decision table", ".xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
    ),
    "markdown": FileType("Markdown report", ".md", "text/markdown"),
    "dot": FileType("Tree as DOT", ".dot", "text/vnd.graphviz"),
    "svg": FileType("Tree as SVG", ".svg", "image/svg+xml"),
}
# Each entry registers the classes `<title>Syntax` in `dialects/<name>.py` and `<title>Dialect` in the service.
DIALECT_TITLES: dict[DialectName, str] = {
    "sqlite": "SQLite",
    "postgresql": "PostgreSQL",
    "mariadb": "MariaDB",
    "mysql": "MySQL",
    "duckdb": "DuckDB",
}
_LIMITATIONS_BY_MISSING_OPTION = {
    "blend": _Limitation(
        formats=("sql", "jdm", "dmn", "pmml", "xlsx"),
        reason="several rules vote on a record that lacks a value",
        alternative_formats="python",
    ),
    "surrogate": _Limitation(
        formats=("jdm", "dmn"),
        reason="fields stand in for others, and a cell tests one alone",
        alternative_formats="sql, python or pmml",
    ),
}


def get_unsupported_reason(format: ExportFormat, missing: str) -> str | None:
    """Return why `format` cannot express a model with this value of the option `missing`, or None if it can."""
    limitation = _LIMITATIONS_BY_MISSING_OPTION.get(missing)
    if limitation is None or format not in limitation.formats:
        return None
    return (
        f"The format {format} cannot express this model exactly: with missing {missing}, {limitation.reason}. "
        f"Export it as {limitation.alternative_formats}, or train it with option missing set to route."
    )


def export_rules(context: ExportContext, format: ExportFormat, target: SqlTarget) -> str | bytes:
    """Return the exported file's content, which is bytes for xlsx and text for every other format.

    Raises:
        ExportError: The arguments are invalid, or `format` cannot express the model exactly.
    """
    _check_arguments(format, target)
    context.check_format(format)
    # A dict of these functions would resolve every lazy import when it is built.
    match format:
        case "sql":
            return render_sql(context, target)
        case "python":
            return render_python(context)
        case "jdm":
            return render_jdm(context)
        case "dmn":
            return render_dmn(context)
        case "pmml":
            return render_pmml(context)
        case "json":
            return render_json(context)
        case "xlsx":
            return render_xlsx(context)
        case "markdown":
            return render_markdown(context)
        case "dot":
            return render_dot(context)
        case "svg":
            return render_svg(context)


def _check_arguments(format: ExportFormat, target: SqlTarget) -> None:
    if format not in EXPORT_FORMATS:
        suggestion = format_suggestion(str(format), EXPORT_FORMATS)
        raise ExportError(f'There is no format "{format}". {suggestion}')
    if format != "sql" and any(target):
        raise ExportError(f"A dialect, table or key goes with the format sql, not {format}.")
    if target.dialect not in (None, *DIALECT_TITLES):
        suggestion = format_suggestion(str(target.dialect), DIALECT_TITLES)
        raise ExportError(f'There is no dialect "{target.dialect}". {suggestion}')
