"""Estimators for scikit-learn pipelines and searches. Their parameters are the fields of `rulewood.Options`."""

from collections.abc import Container, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.errors import DataError
from rulewood.core.options import Options
from rulewood.data.dataframes import extract_series, to_python_list, to_python_scalar
from rulewood.training.trainer import train

# Integer weights whose mean exceeds this are treated as quantities, such as money, and not as row counts.
_MAX_MEAN_REPEAT_COUNT = 10
# A column identifies rows if it has at least this many distinct values for each distinct row.
_MIN_DISTINCT_FRACTION = 0.9


class _RuleEstimator(BaseEstimator):  # type: ignore[misc]
    """The input validation and training that the classifier and the regressor share."""

    @property
    def feature_importances_(self) -> FloatArray:
        """Each feature's fraction of the total impurity decrease, with shape (n_features_in_,)."""
        check_is_fitted(self)
        importance = self.ruleset_.report.importance
        return np.array([importance.get(name, 0.0) for name in self._get_feature_names(self.n_features_in_)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _store_parameters(self, parameters: dict[str, Any]) -> None:
        """Store each constructor argument unchanged in an attribute of the same name, as scikit-learn requires."""
        for name in parameters.keys() - {"self"}:
            setattr(self, name, parameters[name])

    def _fit_ruleset(
        self, X: Any, y: np.ndarray, target_name: str, sample_weight: Any, target_options: Sequence[str]
    ) -> Self:
        """Train `ruleset_`. The target is added to each option in `target_options`, to declare its kind."""
        columns = self._validate_features(X, reset=True)
        parameters = Options.from_keywords(**self.get_params())
        check_consistent_length(X, y)
        options = parameters.model_dump(exclude_unset=True)
        if not _is_data_frame(X):
            non_numeric_names = (*parameters.nominal, *parameters.ignore, parameters.validation)
            options["numeric"] = tuple(name for name in columns if name not in non_numeric_names)

        target_name = _make_unique_name(target_name, columns)
        columns[target_name] = y
        for option_name in target_options:
            options[option_name] = (*options.get(option_name, ()), target_name)

        rows, weights = _convert_sample_weights(columns, _validate_sample_weight(sample_weight, y))
        if not np.array_equal(rows, np.arange(len(y))):
            columns = {name: _take_rows(column, rows) for name, column in columns.items()}
        if (weights != 1).any():
            weight_name = _make_unique_name("sample_weight", columns)
            columns[weight_name] = weights
            options["weight"] = weight_name
        self.ruleset_ = train(columns, target_name, **options)
        return self

    def _validate_features(self, X: Any, reset: bool = False) -> dict[str, Any]:
        """Return the columns of `X` by feature name. `reset` is true when fitting, as in `validate_data`.

        A data frame is not converted to an array, so that it keeps its categories and dates.
        """
        if not reset:
            check_is_fitted(self)
        if _is_data_frame(X):
            frame = validate_data(self, X, reset=reset, skip_check_array=True)
            columns = list(extract_series(frame).values())
        else:
            array = validate_data(
                self,
                X,
                reset=reset,
                dtype=[np.float64, np.float32],
                ensure_all_finite="allow-nan",
                ensure_min_samples=2 if reset else 1,
            )
            columns = list(array.T)
        return dict(zip(self._get_feature_names(len(columns)), columns, strict=True))

    def _validate_target(self, y: Any, dtype: Any) -> tuple[np.ndarray, str]:
        """Return `y` as a one-dimensional array, and its name."""
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        array = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        target_name = str(getattr(y, "name", None) or "y")
        return column_or_1d(array, warn=True), target_name

    def _get_feature_names(self, feature_count: int) -> Sequence[str]:
        """Return the column names seen in `fit`, or x0, x1 and so on if there were none."""
        return getattr(self, "feature_names_in_", [f"x{index}" for index in range(feature_count)])


class RuleClassifier(ClassifierMixin, _RuleEstimator):  # type: ignore[misc]
    """A decision tree classifier whose leaves are readable rules. See `rulewood.Options` for the parameters.

    Attributes:
        ruleset_: The trained `RuleSet`.
        classes_: The class labels, in ascending order.
    """

    def __init__(
        self,
        *,
        algorithm: Any = "tuned",
        prefer: Any = "accurate",
        grouping: Any = None,
        thresholds: Any = None,
        min_branch: Any = None,
        max_depth: Any = None,
        min_gain: Any = 0,
        prune: Any = None,
        complexity: Any = None,
        validation: Any = None,
        missing: Any = "route",
        max_rules: Any = None,
        max_conditions: Any = None,
        min_rows: Any = None,
        increasing: Any = None,
        decreasing: Any = None,
        band: Any = None,
        nominal: Any = None,
        numeric: Any = None,
        ignore: Any = None,
        criterion: Any = None,
        confidence: Any = None,
        class_weight: Any = None,
        cost: Any = None,
        positive: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on `X`, an array or data frame of shape (n_samples, n_features), and the class labels `y`."""
        labels, target_name = self._validate_target(y, dtype=None)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        return self._fit_ruleset(X, labels, target_name, sample_weight, target_options=("nominal", "exact"))

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the lowest expected cost for each row.

        With misclassification costs or a rare class, this is not always the most probable class.
        """
        columns = self._validate_features(X)
        outcomes, outcome_indices = np.unique(self.ruleset_.predict(columns), return_inverse=True)
        class_codes = self._encode_classes()
        target = self.ruleset_.schema.target
        class_indices = [class_codes.index(target.encode_value(outcome)) for outcome in outcomes.tolist()]
        labels: np.ndarray = self.classes_[class_indices][outcome_indices]
        return labels

    def predict_proba(self, X: Any) -> FloatArray:
        """Return class probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        columns = self._validate_features(X)
        # The rule set lacks any class whose rows all had zero weight. Such a class gets the extra column of zeros.
        probabilities = np.pad(self.ruleset_.probabilities(columns), ((0, 0), (0, 1)))
        column_indices = [-1 if code is None else int(code) for code in self._encode_classes()]
        return probabilities[:, column_indices]

    def _encode_classes(self) -> list[float | None]:
        """Return the rule set's class index for each of `classes_`, or None for a class that the rule set lacks."""
        target = self.ruleset_.schema.target
        return [target.encode_value(to_python_scalar(label)) for label in self.classes_]


class RuleRegressor(RegressorMixin, _RuleEstimator):  # type: ignore[misc]
    """A decision tree regressor whose leaves are readable rules. See `rulewood.Options` for the parameters.

    Attributes:
        ruleset_: The trained `RuleSet`.
    """

    def __init__(
        self,
        *,
        algorithm: Any = "tuned",
        prefer: Any = "accurate",
        grouping: Any = None,
        thresholds: Any = None,
        min_branch: Any = None,
        max_depth: Any = None,
        min_gain: Any = 0,
        prune: Any = None,
        complexity: Any = None,
        validation: Any = None,
        missing: Any = "route",
        max_rules: Any = None,
        max_conditions: Any = None,
        min_rows: Any = None,
        increasing: Any = None,
        decreasing: Any = None,
        band: Any = None,
        nominal: Any = None,
        numeric: Any = None,
        ignore: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on `X`, an array or data frame of shape (n_samples, n_features), and the numeric targets `y`."""
        targets, target_name = self._validate_target(y, dtype=np.float64)
        return self._fit_ruleset(X, targets, target_name, sample_weight, target_options=("numeric",))

    def predict(self, X: Any) -> FloatArray:
        """Return the predicted target of each row, with shape (n_samples,)."""
        columns = self._validate_features(X)
        return self.ruleset_.predict(columns)


def _validate_sample_weight(sample_weight: Any, y: np.ndarray) -> FloatArray:
    """Return one weight for each entry of `y`. The default weight is 1."""
    if sample_weight is None:
        return np.ones(len(y))
    weights: FloatArray = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != y.shape:
        raise DataError(f"sample_weight has the shape {weights.shape}, but there are {len(y):,} rows.")
    return weights


def _convert_sample_weights(columns: dict[str, Any], weights: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the indices of the rows to train on, and their relative weights.

    scikit-learn requires an integer weight to be equivalent to repeating the row, whereas Rulewood's weights are only
    relative. If a continuous column identifies the rows, identical rows are copies of one observation, and they are
    merged so that they do not count as independent evidence. Otherwise they are separate observations, and each row is
    repeated according to its weight.
    """
    rows = np.flatnonzero(weights)
    if len(rows) == 0 or weights.min() < 0 or (weights % 1).any() or weights.mean() > _MAX_MEAN_REPEAT_COUNT:
        return np.arange(len(weights)), weights
    first_occurrences = _find_copied_rows(columns, rows)
    if first_occurrences is not None:
        distinct_rows = np.unique(first_occurrences)
        merged_weights = np.bincount(first_occurrences, weights[rows])
        return distinct_rows, merged_weights[distinct_rows].astype(np.float64)
    repeated_rows = rows.repeat(weights[rows].astype(np.int64))
    return repeated_rows, np.ones(len(repeated_rows))


def _find_copied_rows(columns: dict[str, Any], rows: IntArray) -> IntArray | None:
    """Return the index of the first identical row for each of `rows`, or None if no column identifies the rows.

    Only the first column that has fractional values and enough distinct values is considered as the identifier.
    """
    for column in columns.values():
        if not str(column.dtype).lower().startswith("float"):
            continue
        values = np.asarray(column, np.float64)[rows]
        if not (values % 1 > 0).any():
            continue
        distinct_values, value_indices, value_counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(distinct_values) * _MAX_MEAN_REPEAT_COUNT < len(rows):
            continue
        # Only the rows that share their value in this column can be identical.
        has_shared_value = value_counts[value_indices] > 1
        first_occurrences = rows.copy()
        first_occurrences[has_shared_value] = _find_first_occurrences(columns, rows[has_shared_value])
        distinct_row_count = len(np.unique(first_occurrences))
        return first_occurrences if len(distinct_values) >= _MIN_DISTINCT_FRACTION * distinct_row_count else None
    return None


def _find_first_occurrences(columns: dict[str, Any], rows: IntArray) -> list[int]:
    """Return, for each of `rows`, the first of `rows` that has the same text in every column."""
    column_texts = [map(str, to_python_list(_take_rows(column, rows))) for column in columns.values()]
    row_texts = zip(*column_texts, strict=True)
    first_row_by_texts: dict[tuple[str, ...], int] = {}
    return [first_row_by_texts.setdefault(texts, row) for row, texts in zip(rows, row_texts, strict=True)]


def _take_rows(column: Any, rows: IntArray) -> Any:
    """Index an array or a series by position."""
    return getattr(column, "iloc", column)[rows]


def _is_data_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def _make_unique_name(name: str, existing_names: Container[str]) -> str:
    """Return `name`, with underscores appended until it is not in `existing_names`."""
    while name in existing_names:
        name += "_"
    return name
