"""Training options. They have the same names in Python and on the command line."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rulewood.core.category_orders import format_category_order, parse_category_orders
from rulewood.core.errors import DataError, format_suggestion
from rulewood.core.schema import FrozenModel
from rulewood.core.values import format_value

MAX_OVERRIDES = 500
DEFAULT_HOLDOUT = 0.2
DEFAULT_CONFIDENCE = 0.25

_OPTIONS_CHOSEN_BY_AUTO = ("criterion", "grouping", "prune", "complexity", "validation")


def _coerce_to_sequence(value: Any) -> Any:
    """Wrap a single string in a tuple, and replace None with an empty tuple."""
    if isinstance(value, str):
        return (value,)
    return value or ()


def _coerce_to_assignments(value: Any) -> Any:
    """Convert a mapping to NAME=VALUE strings, which is the form that the command line passes."""
    return _flatten_mapping(value, "") if isinstance(value, Mapping) else _coerce_to_sequence(value)


def _flatten_mapping(mapping: Mapping[Any, Any], prefix: str) -> list[str]:
    """Return ["fraud:ok=50"] for both {"fraud": {"ok": 50}} and {("fraud", "ok"): 50}."""
    assignments = []
    for key, value in mapping.items():
        key_components = key if isinstance(key, tuple) else (key,)
        name = prefix + ":".join(map(format_value, key_components))
        if isinstance(value, Mapping):
            assignments.extend(_flatten_mapping(value, f"{name}:"))
        else:
            assignments.append(f"{name}={format_value(value)}")
    return assignments


def _coerce_to_orders(value: Any) -> Any:
    """Convert a mapping such as {"size": ["S", "M"]} to the declarations that the command line passes."""
    if not isinstance(value, Mapping):
        return _coerce_to_sequence(value)
    for name, categories in value.items():
        if isinstance(categories, str | set | frozenset) or not isinstance(categories, Iterable | None):
            raise ValueError(f'Option ordinal needs a list of values for "{name}", lowest first.')
    return [format_category_order(str(name), categories) for name, categories in value.items()]


def _parse_fraction_or_column(value: Any) -> Any:
    try:
        fraction = float(value)
    except TypeError, ValueError:
        return value
    if not 0 < fraction < 1:
        raise ValueError(f"Option validation must be a fraction in (0, 1) or a column name, got {fraction:g}.")
    return fraction


def _validate_duration(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d{0,5}[hdwy]", text, re.ASCII):
        raise ValueError(f'A duration must be a positive integer and h, d, w or y, as in 90d, got "{text[:40]}".')
    return text


# These are not `type` aliases, which would become named schemas in the OpenAPI document.
Names = Annotated[tuple[str, ...], BeforeValidator(_coerce_to_sequence)]
Assignments = Annotated[tuple[str, ...], BeforeValidator(_coerce_to_assignments)]
PositiveCount = Annotated[int, Field(ge=1, le=1_000_000_000)]
NonNegativeFloat = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Duration = Annotated[str, AfterValidator(_validate_duration)]
Criterion = Literal["gain-ratio", "gain", "gini"]
PruningMethod = Literal["pessimistic", "cost-complexity", "reduced-error", "early", "significance", "none"]


class Options(FrozenModel):
    """The options that a model is trained with."""

    model_config = ConfigDict(extra="forbid")

    key: Names = ()
    """Column that identifies a row. By default, the table's primary key."""
    ignore: Names = ()
    """Column to exclude from training."""
    nominal: Names = ()
    """Column to treat as categorical, whatever its type."""
    numeric: Names = ()
    """Column to treat as numeric."""
    ordinal: Annotated[tuple[str, ...], BeforeValidator(_coerce_to_orders)] = ()
    """Categorical column whose values have an order, and are split only into ranges: "size = S, M, L"."""
    exact: Names = ()
    """Column whose values stay distinct if they differ only in case, surrounding whitespace or Unicode form."""
    holdout: Annotated[float, Field(ge=0, lt=1)] | None = None
    """Fraction of the rows to hold out for evaluation. By default 0.2, or 0 for fewer than 1,000 rows."""
    group: Names = ()
    """Column that identifies an entity with several rows, which are held out together. By default, it is detected."""
    split_by: Literal["row", "values"] | None = None
    """Hold out each row separately, or rows with equal values together. By default, copies and groups are detected."""
    time: str | None = None
    """Date or timestamp column. If it is set, the latest rows are held out."""
    window: Duration | None = None
    """Use only the rows within this duration of the latest time, such as 12h, 90d, 8w or 2y."""
    holdout_period: Duration | None = None
    """Hold out the rows within this duration of the latest time, instead of a fraction of the rows."""
    missing: Literal["route", "blend", "surrogate", "reject"] = "route"
    """Whether an unknown value follows one branch, all in a weighted vote, or a surrogate split, or is rejected."""

    algorithm: Literal["tuned", "c45", "id3", "cart", "auto"] = "tuned"
    """tuned cross-validates the options below, and auto also tries ensembles. The others have fixed defaults."""
    prefer: Literal["accurate", "short"] = "accurate"
    """Whether auto trades a little accuracy for far fewer rules."""
    criterion: Criterion | None = None
    """The measure by which splits are compared."""
    grouping: bool | None = None
    """Split categories into two groups, instead of one branch per category."""
    thresholds: Literal["value", "midpoint"] | None = None
    """Whether a threshold is a training value or the midpoint between two."""
    min_branch: PositiveCount | None = None
    """Minimum rows in at least two branches of each split. By default tuned, 2 for c45, and otherwise 1."""
    max_depth: PositiveCount | None = None
    """Maximum number of splits on a path."""
    min_gain: NonNegativeFloat = 0
    """Minimum gain of a split per row at its node. In regression, a fraction of the target's variance."""
    prune: PruningMethod | None = None
    """The method by which the grown tree is pruned."""
    confidence: Annotated[float, Field(ge=1e-9, le=0.5)] | None = None
    """Confidence factor for pessimistic pruning, by default 0.25. A lower value gives fewer rules."""
    complexity: NonNegativeFloat | None = None
    """For cost-complexity pruning: the fraction of the loss that each rule must remove. By default, cross-validated."""
    validation: Annotated[float | str, BeforeValidator(_parse_fraction_or_column)] | None = None
    """For reduced-error and early pruning: the fraction of rows to prune on, or a boolean column that marks them."""

    weight: str | None = None
    """Column that holds each row's weight."""
    class_weight: Assignments = ()
    """CLASS=WEIGHT, or the word balanced."""
    cost: Assignments = ()
    """ACTUAL:DECIDED=COST. Other misclassifications cost 1."""
    positive: Annotated[str, BeforeValidator(format_value)] | None = None
    """The class whose probability is the risk. By default, the rarer of two."""
    band: Assignments = ()
    """ACTION=RISK: the action for rules with at least this risk, or in regression this outcome."""

    max_rules: PositiveCount | None = None
    """Maximum number of rules."""
    max_conditions: PositiveCount | None = None
    """Maximum number of conditions in a rule."""
    min_rows: PositiveCount | None = None
    """Minimum number of training rows that fire each rule."""
    increasing: Names = ()
    """Monotonic constraint: the risk, or in regression the outcome, never falls as this field increases."""
    decreasing: Names = ()
    """Monotonic constraint: the risk, or in regression the outcome, never rises as this field increases."""

    override: Annotated[Names, Field(max_length=MAX_OVERRIDES)] = ()
    """A manually written rule that is evaluated before the learnt rules: "IF age < 18 THEN decline"."""

    @classmethod
    def from_keywords(cls, **options: Any) -> Options:
        """Return validated options, or raise a DataError that describes the first unknown or invalid one."""
        for name in options:
            if name not in cls.model_fields:
                raise DataError(f'There is no option "{name}". {format_suggestion(name, cls.model_fields)}')
        try:
            return cls(**options)
        except ValidationError as error:
            raise DataError(format_validation_error(error)) from None

    @property
    def uses_blending(self) -> bool:
        """True if an unknown value follows all branches in a weighted vote."""
        return self.missing == "blend"

    @property
    def uses_search(self) -> bool:
        """True if the algorithm chooses its settings by cross-validation, unlike the classic algorithms."""
        return self.algorithm in ("tuned", "auto")

    @property
    def pruning_confidence(self) -> float:
        """The confidence factor for pessimistic error estimates."""
        return self.confidence or DEFAULT_CONFIDENCE

    @property
    def fixes_pruning(self) -> bool:
        """True if the options determine the pruning strength, so that algorithm tuned does not choose it."""
        if self.prune:
            return self.prune != "cost-complexity" or self.complexity is not None
        return any(value is not None for value in (self.confidence, self.complexity, self.validation))

    @property
    def specifies_split(self) -> bool:
        """True if the options say which rows are held out together, so that it need not be detected."""
        return bool(self.group or self.split_by)

    @property
    def unused_group_columns(self) -> tuple[str, ...]:
        """The group columns that are not fields. Only algorithm c45 splits on one, and only if its kind is declared."""
        declared_names = (*self.nominal, *self.numeric) if self.algorithm == "c45" else ()
        return tuple(name for name in self.group if name not in declared_names)

    @property
    def validation_column(self) -> str | None:
        """The column that marks the validation rows, if `validation` names one."""
        return self.validation if isinstance(self.validation, str) else None

    @property
    def category_orders(self) -> dict[str, tuple[str, ...]]:
        """The categories of each column in `ordinal`. They are empty if the column's type is to supply them."""
        return parse_category_orders(self.ordinal)

    def add_category_orders(self, orders: Mapping[str, Iterable[object]]) -> Options:
        """Return a copy in which `ordinal` has `orders`, in place of any declarations of the same columns."""
        declared_orders = {name: categories or None for name, categories in self.category_orders.items()}
        return self.model_copy(update={"ordinal": tuple(_coerce_to_orders({**declared_orders, **orders}))})

    def get_monotonic_constraint(self, field_name: str) -> int:
        """Return 1 for an increasing field, -1 for a decreasing field, and otherwise 0."""
        return int(field_name in self.increasing) - int(field_name in self.decreasing)

    @model_validator(mode="after")
    def _check_compatibility(self) -> Self:
        parse_category_orders(self.ordinal)  # This raises ValueError for an invalid declaration.
        if self.algorithm == "auto":
            for name in _OPTIONS_CHOSEN_BY_AUTO:
                if getattr(self, name) is not None:
                    raise ValueError(f"Option {name} cannot be set with algorithm auto, which selects it itself.")
        if (self.window or self.holdout_period) and not self.time:
            raise ValueError("Options window and holdout_period require option time, which names a column.")
        if self.group and self.split_by:
            raise ValueError(f"Option group cannot be combined with split_by {self.split_by}. Remove one of them.")
        if self.prefer == "short" and self.algorithm != "auto":
            raise ValueError(f"Option prefer requires algorithm auto, got {self.algorithm}.")
        if self.validation is not None and (self.prune not in (None, "reduced-error", "early") or self.complexity):
            raise ValueError("Option validation requires reduced-error or early pruning.")
        if self.complexity is not None and self.prune not in (None, "cost-complexity"):
            raise ValueError(f"Option complexity requires cost-complexity pruning, got {self.prune}.")
        if (self.increasing or self.decreasing) and self.missing in ("blend", "surrogate"):
            raise ValueError(
                f"Options increasing and decreasing cannot be guaranteed with missing {self.missing}. "
                "Use route or reject."
            )
        return self


def format_validation_error(error: ValidationError) -> str:
    """Return a message for the first error that pydantic reports, naming the option."""
    detail = error.errors()[0]
    if detail["type"] == "value_error":
        return str(detail["ctx"]["error"])
    # A location also holds list indices and the names of union members, such as "constrained-float".
    name = ".".join(key for key in detail["loc"] if isinstance(key, str) and not key.startswith("constrained-"))
    if detail["type"] == "missing":
        return f"Option {name} is required."
    if detail["type"] == "extra_forbidden":
        return f"Option {name} is not known."
    return f"Option {name} cannot be {repr(detail['input'])[:100]}. {detail['msg']}."
