"""Apply manual edits to a rule set."""

from rulewood.data.dataframes import build_table_from_frame
from rulewood.training.edit_schema import Edit
from rulewood.training.editor import apply_edit


def edit_ruleset(ruleset, columns, **changes):
    """Return `ruleset` with `changes` applied and its statistics recomputed on `columns`. Earlier pins are kept."""
    table, roles = build_table_from_frame(columns, ruleset.schema.target.name, ruleset.options)
    return apply_edit(ruleset.tree_model, Edit(**changes), table, roles, pins=ruleset.report.pins)
