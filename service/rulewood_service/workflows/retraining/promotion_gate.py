"""The promotion gate, which decides whether a retrained version goes live automatically and explains why."""

from collections.abc import Iterator
from datetime import UTC, datetime
from math import floor, log10, sqrt

import sqlalchemy as sa

from rulewood.core import format_value
from rulewood.evaluation import Contest, Score, format_count, format_number, format_percent
from rulewood_service.errors import JobCancelledError
from rulewood_service.store.history import Review, load_promotions, record_promotion, record_review
from rulewood_service.store.jobs import Findings, Job, JobResult, find_jobs, finish_job
from rulewood_service.store.settings import Settings, load_settings
from rulewood_service.store.versions.catalog import find_latest_version, list_versions

# The author that is stored with the gate's promotions and rejections.
GATE_AUTHOR = "the gate"

_MIN_SCORED_ROWS = 100
# How much worse than the live version a candidate may be, unless the model's settings give a tolerance.
_DEFAULT_TOLERANCES = {"accuracy": 0.005, "AUC": 0.005, "cost": 0.02, "RMSE": 0.02}
# For these metrics the tolerance is a fraction of the live version's score. For the others it is absolute.
_RELATIVE_METRICS = ("cost", "RMSE")
# This keeps rounding errors from failing a recall drop that is exactly at the limit.
_RECALL_EPSILON = 1e-12
# A candidate that changes at most this fraction of the decisions need not be proven to be no worse.
_NEARLY_IDENTICAL_FRACTION = 0.05
# Its loss of recall may exceed the default limit by this many standard errors, up to twice that limit.
_RECALL_Z_SCORE = 2
_DEFAULT_MAX_RECALL_DROP = Settings().max_recall_drop


def apply_promotion_gate(
    job: Job, findings: Findings, review_reasons: list[str], connection: sa.Connection, version_number: int
) -> None:
    """Finish a job by promoting its candidate, rejecting it or leaving it for review.

    This runs under the model's lock, in the transaction that publishes the candidate as `version_number`. Any
    `review_reasons` prevent automatic promotion.

    Raises:
        JobCancelledError: If the job has finished already. The transaction is then rolled back.
    """
    settings = load_settings(connection, job.model)
    review_reasons = [
        *review_reasons,
        *_iterate_review_reasons(connection, job.model, findings.against, version_number, settings),
    ]
    result, message = _decide_job_result(findings, settings, review_reasons)
    if not finish_job(connection, job.id, result, message, version_number, findings):
        raise JobCancelledError
    if result == "promoted":
        record_promotion(connection, job.model, version_number, "promote", GATE_AUTHOR, message)
    elif result == "rejected":
        rejection = Review(
            model=job.model,
            version=version_number,
            verdict="rejected",
            made_at=datetime.now(UTC),
            made_by=GATE_AUTHOR,
            reason=message,
        )
        record_review(connection, rejection)


def _iterate_review_reasons(
    connection: sa.Connection, model_name: str, baseline_version: int, candidate_version: int, settings: Settings
) -> Iterator[str]:
    """Yield the reasons, from the model's history and settings, why a person must decide on the candidate."""
    last_promotion = load_promotions(connection, model_name)[-1]
    live_version = last_promotion.version
    if live_version != baseline_version:
        yield f"Version {live_version} went live meanwhile, and was not compared."
    elif last_promotion.action == "rollback":
        yield f"{last_promotion.made_by} rolled back to version {baseline_version}, and nobody has promoted one since."

    latest = find_latest_version(connection, model_name, before_version=candidate_version)
    if latest and latest.version > live_version:
        yield f"It would pass over version {latest.version}, which a person made and which awaits review."

    for later_version in list_versions(connection, model_name, live_version, None):
        if later_version.verdict != "rejected":
            continue
        # The gate's own rejections do not count. The data checks find a broken load again until it is repaired.
        version_jobs = find_jobs(connection, None, model=model_name, version=later_version.version)
        if not any(job.result == "rejected" or (job.findings and job.findings.data_problems) for job in version_jobs):
            yield f"A person rejected version {later_version.version}, and it may have the same rules."
            break

    if settings.needs_approval:
        yield "The model needs a second person's approval."


def _decide_job_result(findings: Findings, settings: Settings, review_reasons: list[str]) -> tuple[JobResult, str]:
    """Return the job's result and the message that explains it."""
    is_automatic = settings.promotion == "automatic"
    comparison = findings.contest
    if comparison is None:
        cause = "no row is known to be new to both it and"
        if findings.data_problems:
            cause = "these rows give no fair comparison with"
        sentences = [f"There is too little evidence: {cause} version {findings.against}."]
    elif comparison.score is None:
        rows_text = format_count(comparison.rows, "row")
        sentences = [f"There is too little evidence: it cannot be scored on the {rows_text} new to both."]
    else:
        score = comparison.score
        verdict, explanations = _judge_comparison(comparison, score, settings)
        changed_noun = "actions" if comparison.compares_actions else "decisions"
        sentences = [
            f"On {format_count(score.rows, 'row')} that neither trained on, "
            f"{format_score_comparison(score, findings.against)}",
            f"It changes {format_percent(comparison.changed / comparison.rows)} of the {changed_noun}.",
        ]
        if findings.data_problems and verdict == "promoted":
            explanations = ["That is no evidence if the rows are broken."]
        sentences += explanations
        is_decidable = is_automatic and not findings.data_problems
        if is_decidable and verdict == "rejected":
            return "rejected", " ".join([*sentences, "It was rejected."])
        if is_decidable and verdict == "promoted" and not review_reasons:
            return "promoted", " ".join([*sentences, "It was put live."])
    conclusion = "It waits for a person." if is_automatic else "It waits for a person, as promotion is manual."
    return "awaiting_review", " ".join([*findings.data_problems, *sentences, *review_reasons, conclusion])


def _judge_comparison(comparison: Contest, score: Score, settings: Settings) -> tuple[JobResult, list[str]]:
    """Return the result that the comparison alone calls for, and the sentences that explain it."""
    tolerance = _DEFAULT_TOLERANCES[score.metric] if settings.tolerance is None else settings.tolerance
    if score.metric in _RELATIVE_METRICS:
        tolerance *= abs(score.live)
    min_gain, max_gain = score.interval
    is_proven = min_gain >= -tolerance
    is_nearly_identical = comparison.changed <= _NEARLY_IDENTICAL_FRACTION * comparison.rows
    needs_proof = not is_nearly_identical or settings.tolerance is not None or score.gain < -tolerance
    is_worse = False
    failed_checks = []
    if score.rows < _MIN_SCORED_ROWS:
        failed_checks.append(f"There is too little evidence: the gate needs {_MIN_SCORED_ROWS} rows.")
    elif max_gain < 0 and score.gain < -tolerance:
        is_worse = True
        failed_checks.append("It is worse than chance can explain.")
    elif not is_proven and needs_proof:
        tolerance_text = _format_difference(score, tolerance)
        failed_checks.append(f"There is too little evidence to rule out a loss of {tolerance_text}.")

    if comparison.changed > settings.max_changed * comparison.rows:
        failed_checks.append(f"The limit on changed decisions is {format_percent(settings.max_changed)}.")

    recalls = score.recalls
    if score.action_recall:
        # With bands, callers act on the actions, whereas the recall of a class measures the decisions.
        recalls = [score.action_recall] if is_nearly_identical else [score.action_recall, *recalls]
    for recall in sorted(recalls, key=lambda recall: recall.candidate - recall.live):
        drop = recall.live - recall.candidate
        if is_nearly_identical and settings.max_recall_drop == _DEFAULT_MAX_RECALL_DROP:
            drop -= min(_RECALL_Z_SCORE * sqrt(recall.discordant_rows or 0) / recall.rows, _DEFAULT_MAX_RECALL_DROP)
        if drop > settings.max_recall_drop + _RECALL_EPSILON:
            failed_checks.append(
                f"The recall of {format_value(recall.outcome)} falls from {format_percent(recall.live)} to "
                f"{format_percent(recall.candidate)}; the limit is {100 * settings.max_recall_drop:g} points."
            )
            break

    if failed_checks:
        return "rejected" if is_worse else "awaiting_review", failed_checks
    if is_proven:
        return "promoted", ["It is shown to be no worse, and is within the limits."]
    return "promoted", ["These rows cannot prove that it is no worse, but its decisions are nearly the same."]


def format_score_comparison(score: Score, baseline_version: int) -> str:
    """Return the end of a sentence that gives both versions' scores and the confidence interval of the gain."""
    candidate_text = _format_metric(score, score.candidate)
    live_text = _format_metric(score, score.live)
    min_gain, max_gain = (_format_difference(score, gain, sign="+") for gain in score.interval)
    return (
        f"its {score.metric} is {candidate_text}, against {live_text} for version {baseline_version}: "
        f"a gain of {min_gain.removesuffix(' points')} to {max_gain}."
    )


def format_kept_rules(findings: Findings) -> str:
    """Return sentences on how many rules the candidate has kept from the baseline version, added and removed."""
    text = (
        f"It keeps {format_count(findings.kept_rules, 'rule')} of version {findings.against}, covering "
        f"{format_percent(findings.kept_rows)} of the rows."
    )
    if findings.removed_rules is None:
        return text
    added_text = format_count(findings.rules - findings.kept_rules, "rule")
    return f"{text} It added {added_text} and removed {findings.removed_rules:,}."


def _format_metric(score: Score, value: float) -> str:
    if score.metric == "accuracy":
        return f"{value:.2%}"
    if score.metric == "AUC":
        return f"{value:.4f}"
    return format_number(value)


def _format_difference(score: Score, difference: float, sign: str = "") -> str:
    """Return a difference in percentage points for accuracy, and otherwise to the live score's fourth digit.

    `sign` is the sign option of a format specification.
    """
    if score.metric == "accuracy":
        return f"{100 * difference:{sign}.2f} points"
    magnitude = floor(log10(abs(score.live) or 1))
    decimal_places = min(max(3 - magnitude, 0), 12)
    return f"{difference:{sign},.{decimal_places}f}"
