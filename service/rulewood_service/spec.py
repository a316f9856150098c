"""Training specs: the source of a model's rows, its target, its fields and its options."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError
lazy import tomli_w

from rulewood.core import FieldKind, FrozenModel, Options, RulewoodError, Schema, format_validation_error
lazy from rulewood_service.databases.registry import find_file_backend

TargetKind = Literal["category", "number"]
# When the option in a key changes, the options in its value are reset to their defaults.
_DEPENDENT_OPTIONS = {
    "algorithm": ("prefer", "criterion", "grouping", "prune", "confidence", "complexity", "validation"),
    "prune": ("complexity", "validation"),
    "group": ("split_by",),
    "split_by": ("group",),
}


def is_data_file(source: str) -> bool:
    """Return whether `source` is the path of a data file, and not a URL, a database file or a registered name."""
    return "://" not in source and bool(Path(source).suffix) and not find_file_backend(Path(source))


class ReadOptions(FrozenModel):
    """Options for reading a file. Each one is detected automatically unless it is set."""

    model_config = ConfigDict(extra="forbid")

    sheet: str | None = None
    """The name of the workbook's sheet."""
    header_row: Annotated[int, Field(ge=0)] | None = None
    """The number of the line that has the column names, or 0 if there is no header."""
    delimiter: Annotated[str, Field(pattern=r'^([^"\r\n]|tab)$')] | None = None
    """The character between cells, or the word tab."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal separator in an ambiguous number such as 1,234."""
    date_order: Literal["dmy", "mdy"] | None = None
    """Whether the day or the month comes first in an ambiguous date such as 03/04/2024."""
    encoding: str | None = None
    """The text encoding, if it is not UTF-8, UTF-16, Windows-1252 or GB18030."""


class Source(ReadOptions):
    """The table, query or file that rows are read from."""

    source: str = ""
    """A database URL, a registered source's name, or a file."""
    table: str | None = None
    """The table or view to read, as NAME or SCHEMA.NAME."""
    query: str | None = None
    """A SELECT to read instead of a table."""
    password_env: str | None = None
    """The environment variable that has the database's password. By default, RULEWOOD_SOURCE_PASSWORD."""


class Spec(Source):
    """Everything that a version is trained with. A stored spec has an absolute path, no password, and `fields` set."""

    target: str
    target_kind: TargetKind | None = None
    """Whether the target is a category or a number, unless the options declare it. By default, it is inferred."""
    fields: dict[str, FieldKind] | None = None
    """The only columns to learn from, besides any that the options declare. By default, they are inferred."""
    options: Options = Field(default_factory=Options)

    def apply_overrides(self, source: Source | None, target: str | None = None, options: Options | None = None) -> Spec:
        """Return a copy with `target` and the explicitly set attributes of `source` and `options`.

        Settings that an override makes inapplicable are reset, such as `fields` when the target changes.
        """
        values = self.model_dump()
        source_overrides = source.model_dump(exclude_unset=True) if source else {}
        if source_overrides.keys() & {"table", "query"} or is_data_file(source_overrides.get("source", "")):
            values |= {"table": None, "query": None}
        if target not in (None, self.target):
            values |= {"target": target, "target_kind": None, "fields": None}
        values |= source_overrides
        values["options"] = self._merge_options(options)
        return Spec.model_validate(values)

    def record_target_kind(self, schema: Schema) -> Spec:
        """Return a copy with the kind of the target in `schema`."""
        return self.model_copy(update={"target_kind": "number" if schema.is_regression else "category"})

    def _merge_options(self, options: Options | None) -> Options:
        values: dict[str, Any] = self.options.model_dump()
        overrides = options.model_dump(exclude_unset=True) if options else {}
        for name, dependent_names in _DEPENDENT_OPTIONS.items():
            if name in overrides and overrides[name] != getattr(self.options, name):
                for dependent_name in dependent_names:
                    values.pop(dependent_name, None)
        return Options.from_keywords(**(values | overrides))

    def to_toml(self) -> str:
        """Return the spec as TOML, with the algorithm and the other options that differ from their defaults."""
        values = self.model_dump(mode="json", exclude_none=True)
        # The algorithm is always written, so that the file keeps its meaning if the default changes.
        values["options"] = {"algorithm": self.options.algorithm}
        values["options"] |= self.options.model_dump(mode="json", exclude_defaults=True)
        return tomli_w.dumps(values, multiline_strings=True)

    @classmethod
    def from_toml(cls, path: Path) -> Spec:
        """Read a spec from a TOML file, or raise `RulewoodError` if the file is unreadable or invalid."""
        try:
            values = tomllib.loads(path.read_text("utf-8-sig"))
            spec = cls.model_validate(values)
            if spec.fields and "algorithm" not in spec.options.model_fields_set:
                # This is a stored spec from a release that omitted the algorithm if it was c45.
                return spec.model_copy(update={"options": spec.options.model_copy(update={"algorithm": "c45"})})
            return spec
        except ValidationError as error:
            cause = format_validation_error(error)
        except (OSError, ValueError, RecursionError) as error:
            cause = f"{getattr(error, 'strerror', None) or error}."
        raise RulewoodError(f"Cannot read the spec {path}: {cause}")
