"""Compute the split diagnostics for a node of a stored version from its source's rows."""

from rulewood.core import RulewoodError
from rulewood.evaluation import Report
from rulewood.fitting import Working, compute_split_diagnostics
from rulewood_service.spec import Source
from rulewood_service.store.database import Store
from rulewood_service.store.settings import load_settings
from rulewood_service.store.versions.catalog import find_version, load_report
from rulewood_service.store.versions.loader import load_engine
from rulewood_service.workflows.datasets.profile import profile_source
from rulewood_service.workflows.privacy import MASK, mask_errors
from rulewood_service.workflows.progress import NULL_PROGRESS, ProgressReporter


def explain_node(
    store: Store,
    model_name: str,
    version_number: int | None,
    node: int,
    source: Source | None = None,
    progress: ProgressReporter = NULL_PROGRESS,
) -> Working:
    """Return the split diagnostics for `node` in a version, by default the live one.

    The rows are read from the version's source, with any overrides in `source`. The best split of a private field
    is masked, because its threshold or categories are values of the node's rows.
    """
    with store.begin_transaction() as connection:
        version = find_version(connection, model_name, version_number)
        tree_model = load_engine(connection, version).tree_model
        report = Report.model_validate(load_report(connection, version))
        private_fields = load_settings(connection, model_name).private
    spec = version.spec.apply_overrides(source)
    if not spec.source:
        raise RulewoodError(
            "This version was published without a source. Name its training rows with `rulewood why --source`."
        )
    with mask_errors(private_fields):
        table = profile_source(store, spec, progress=progress).table
        diagnostics = compute_split_diagnostics(tree_model, table, node, report.search)
    candidates = [
        candidate.model_copy(update={"test": f"{candidate.field} {MASK}"})
        if candidate.field in private_fields
        else candidate
        for candidate in diagnostics.candidates
    ]
    return diagnostics.model_copy(update={"candidates": candidates})
