"""Reject the options and tables for which a cluster cannot reproduce the result of training on one machine."""

from typing import NamedTuple, NoReturn

from rulewood.core.errors import DataError
from rulewood.core.options import Options
from rulewood.core.schema import Field
from rulewood.data.holdout import MIN_ROWS_FOR_HOLDOUT

# The total fixed-point weight of more rows would overflow a 64-bit integer.
_MAX_ROW_COUNT = 2_000_000_000


class _UnsupportedOption(NamedTuple):
    name: str
    value: str | None  # None if the option is unsupported with any value
    reason: str
    remedy: str = "Remove the option, or train on one machine"


_EVALUATES_ROWS = "it evaluates alternative trees on the individual rows"
_NEEDS_VALIDATION_SET = "it needs a separate validation set"
_UNSUPPORTED_OPTIONS = (
    _UnsupportedOption("algorithm", "auto", _EVALUATES_ROWS),
    _UnsupportedOption("max_rules", None, _EVALUATES_ROWS),
    _UnsupportedOption("missing", "surrogate", "it searches for surrogate splits on the individual rows"),
    _UnsupportedOption("max_conditions", None, "subtrees are grown independently of the path above them"),
    _UnsupportedOption("prune", "reduced-error", _NEEDS_VALIDATION_SET),
    _UnsupportedOption("prune", "early", _NEEDS_VALIDATION_SET),
    _UnsupportedOption("validation", None, _NEEDS_VALIDATION_SET),
    _UnsupportedOption("weight", None, "it sorts the entire column to normalize the weights"),
    _UnsupportedOption(
        "time",
        None,
        "it sorts the entire column to select the holdout set",
        remedy="Select the time period with a query instead",
    ),
    _UnsupportedOption("ordinal", None, "its workers divide categories without regard to their order"),
    _UnsupportedOption("group", None, "it assigns rows to the holdout set by key", remedy="Train on one machine"),
    _UnsupportedOption(
        "split_by", "values", "it assigns rows to the holdout set by key", remedy="Train on one machine"
    ),
    _UnsupportedOption("override", None, "the rows of an override are counted on one machine"),
)


def check_distributed_options(options: Options, target_name: str) -> None:
    """Raise `DataError` if distributed training does not support `options`. No rows are needed for this check."""
    for option in _UNSUPPORTED_OPTIONS:
        value = getattr(options, option.name)
        if option.value is None and value:
            _raise_unsupported(f"Option {option.name}", option.reason, option.remedy)
        if option.value is not None and value == option.value:
            _raise_unsupported(f"Option {option.name} {value}", option.reason, option.remedy)
    if target_name in options.numeric:
        _reject_regression(target_name)
    option_text = _find_cost_complexity_option(options)
    if option_text and options.complexity is None:
        _raise_unsupported(
            f"Option {option_text}",
            "it chooses the pruning complexity by cross-validation",
            remedy="Set option complexity, or choose another method with option prune",
        )


def check_distributed_target(target: Field, row_count: int) -> None:
    """Raise `DataError` if `target` is continuous, or if `row_count` is too small or too large for a cluster."""
    if target.kind == "number":
        _reject_regression(target.name)
    subject = f"A table of {row_count:,} rows"
    if row_count < MIN_ROWS_FOR_HOLDOUT:
        _raise_unsupported(subject, f"fewer than {MIN_ROWS_FOR_HOLDOUT:,} rows are evaluated by cross-validation")
    if row_count > _MAX_ROW_COUNT:
        _raise_unsupported(
            subject,
            f"the integer sums would overflow with more than {_MAX_ROW_COUNT:,} rows",
            remedy="Select fewer rows with a query",
        )


def _find_cost_complexity_option(options: Options) -> str | None:
    """Return the option that makes the pruning cross-validate on all rows, as text for a message, or None."""
    if options.algorithm == "tuned":
        # It cross-validates on a sample, which fits in one process.
        return None
    if options.prune == "cost-complexity":
        return "prune cost-complexity"
    if options.prune or options.band:
        return None
    if options.algorithm == "cart":
        return "algorithm cart"
    if options.algorithm == "c45" and options.cost:
        return "cost"
    if options.algorithm == "c45" and options.class_weight:
        return "class_weight"
    return None


def _reject_regression(target_name: str) -> NoReturn:
    _raise_unsupported(
        f'The continuous target "{target_name}"', "floating-point sums would depend on how the rows are partitioned"
    )


def _raise_unsupported(subject: str, reason: str, remedy: str = "Train on one machine") -> NoReturn:
    raise DataError(f"{subject} is not supported on a cluster: {reason}. {remedy}.")
