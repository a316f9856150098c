"""Keep the values of private columns out of everything that a workflow returns.

The store holds them unmasked, so that decisions can be replayed, and so that a column can become private at any time.
"""

from rulewood_service.workflows.privacy.decisions import mask_logged_decision, mask_training_ranges
from rulewood_service.workflows.privacy.edits import check_edit_allowed, check_override_sizes
from rulewood_service.workflows.privacy.messages import mask_errors, mask_events, mask_jobs
from rulewood_service.workflows.privacy.reports import mask_report, mask_rules
from rulewood_service.workflows.privacy.rules import find_private_rule_ids, list_masked_example_names
from rulewood_service.workflows.privacy.values import MASK, mask_field_errors, mask_overlaps, mask_record

__all__ = [
    "MASK",
    "check_edit_allowed",
    "check_override_sizes",
    "find_private_rule_ids",
    "list_masked_example_names",
    "mask_errors",
    "mask_events",
    "mask_field_errors",
    "mask_jobs",
    "mask_logged_decision",
    "mask_overlaps",
    "mask_record",
    "mask_report",
    "mask_rules",
    "mask_training_ranges",
]
