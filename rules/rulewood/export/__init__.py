"""Export a rule set to other formats, and save and load it as JSON.

`formats.export_rules` is the entry point. Each format has a module that renders an `ExportContext`. The executable
formats share one traversal of the tree (`traversal`) and one definition of how values are parsed (`field_parsing`).
"""

lazy from rulewood.export.context import ExportContext, Provenance
lazy from rulewood.export.decision_table import MAX_EXCLUDED_CATEGORIES
lazy from rulewood.export.formats import (
    DIALECT_TITLES,
    EXPORT_FORMATS,
    DialectName,
    ExportError,
    ExportFormat,
    SqlTarget,
    export_rules,
    get_unsupported_reason,
)
lazy from rulewood.export.serialization import RuleSetDocument
lazy from rulewood.export.sql import ScoringQuery
lazy from rulewood.export.sql_conditions import (
    join_predicates,
    render_category_condition,
    render_null_check,
    render_range_condition,
)
lazy from rulewood.export.sql_fields import render_field_value
lazy from rulewood.export.sql_notations import render_training_text

__all__ = [
    "DIALECT_TITLES",
    "EXPORT_FORMATS",
    "MAX_EXCLUDED_CATEGORIES",
    "DialectName",
    "ExportContext",
    "ExportError",
    "ExportFormat",
    "Provenance",
    "RuleSetDocument",
    "ScoringQuery",
    "SqlTarget",
    "export_rules",
    "get_unsupported_reason",
    "join_predicates",
    "render_category_condition",
    "render_field_value",
    "render_null_check",
    "render_range_condition",
    "render_training_text",
]
