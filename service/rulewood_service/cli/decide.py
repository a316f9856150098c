"""The `decide` and `explain` commands, and the text output for a decision."""

import os
import sys
from typing import Annotated, Any

from cyclopts import Parameter

from rulewood.core import format_value
from rulewood.evaluation import PositiveClass, format_count, format_number, format_percent, format_timestamp
from rulewood.inference import JsonObject, get_outcome
from rulewood.model import Rule, format_rule_statement
from rulewood_service.cli.output import Printer, print_json
from rulewood_service.cli.parameters import JsonFlag, ModelArgument, VersionOption
from rulewood_service.cli.report import load_positive_class
from rulewood_service.json_codec import dump_json, parse_json
from rulewood_service.store.database import Store
from rulewood_service.store.versions.rule_search import RuleQuery
from rulewood_service.workflows.decisions import explanations
from rulewood_service.workflows.decisions.model_cache import ModelCache, log_single_decision
from rulewood_service.workflows.registry.queries import list_rules

RecordArgument = Annotated[
    str, Parameter(help="A JSON object, or - to read one from standard input.", allow_leading_hyphen=True)
]

_MAX_PRINTED_OUTCOMES = 5


def decide_record(
    model: ModelArgument, record: RecordArgument, /, *, version: VersionOption = None, json: JsonFlag = False
) -> None:
    """Decide one record, log the decision and print it."""
    parsed_record = _read_record(record)
    with Store() as store:
        loaded_model = ModelCache(store).load(model, version)
        response, log_entry = loaded_model.decide(parsed_record)
        response = log_single_decision(store, response, log_entry)
    print_decision(response, json)


def explain_record(
    model: ModelArgument,
    record: RecordArgument,
    /,
    *,
    version: VersionOption = None,
    skip_log: Annotated[bool, Parameter(name="--try", help="Do not log the decision.")] = False,
    json: JsonFlag = False,
) -> None:
    """Decide one record, and print the decision with its explanation."""
    parsed_record = _read_record(record)
    with Store() as store:
        loaded_model = ModelCache(store).load(model, version)
        response, log_entry = explanations.explain_record(store, loaded_model, parsed_record)
        if not skip_log:
            response = log_single_decision(store, response, log_entry)
    print_decision(response, json)


def print_decision(response: JsonObject, as_json: bool) -> None:
    """Print a new or logged decision, given as the HTTP API's response object, and its explanation if it has one."""
    if as_json:
        print_json(response)
        return
    with Store() as store:
        positive_class = load_positive_class(store, response["model"], response["version"])
        stored_rule = _find_stored_rule(store, response, response["rule"])
        blended_rules = [(rule, _find_stored_rule(store, response, rule)) for rule in response.get("blended", ())]
    printer = Printer()
    _print_outcome(printer, response, positive_class)
    if "record" in response:
        decided_at = format_timestamp(response["decided_at"])
        printer.print_line((f"{decided_at}  ", "dim"), dump_json(response["record"]).decode())
    _print_fired_rule(printer, response, stored_rule)
    if response["path"]:
        rows = [[step["test"], _format_step_value(step)] for step in response["path"]]
        printer.print_line()
        printer.print_table(["Test", "Value"], rows)
    if len(blended_rules) > 1:
        rows = [
            [format_percent(rule["weight"]), format_rule_statement(rule["text"], stored.action if stored else None)]
            for rule, stored in blended_rules
        ]
        printer.print_line()
        printer.print_table([">Weight", "Blended rule"], rows)
    if response["notes"]:
        printer.print_line()
    for note in response["notes"]:
        printer.print_line((note["message"], "yellow"))
    if "reason" in response:
        _print_explanation(printer, response)


def _read_record(argument: str) -> Any:
    content = sys.stdin.buffer.read() if argument == "-" else os.fsencode(argument)
    return parse_json(content)


def _find_stored_rule(store: Store, response: JsonObject, rule: JsonObject) -> Rule | None:
    """Return the stored form of a rule in `response`, or None if `response` masks the rule's text."""
    matches = list_rules(store, response["model"], response["version"], query=RuleQuery(id=rule["id"])).items
    return next((match for match in matches if match.text == rule["text"]), None)


def _is_regression(response: JsonObject) -> bool:
    return "spread" in response


def _print_outcome(printer: Printer, response: JsonObject, positive_class: PositiveClass | None) -> None:
    origin = f"  {response['model']} version {response['version']}"
    if "decision_id" in response:
        origin += f", decision {response['decision_id']}"
    if response.get("trial"):
        origin += " (trial)"
    estimate = _format_estimate(response, positive_class)
    headline = format_value(get_outcome(response))
    if response["rule"].get("manual"):
        printer.print_line((headline, "bold"), "  set by a person", (origin, "dim"))
        printer.print_detail("data", estimate)
    elif "action" in response:
        risk = "" if _is_regression(response) else f"  {format_percent(response['risk'])} risk"
        printer.print_line((headline, "bold"), risk, (origin, "dim"))
        printer.print_detail("predicted", f"{format_value(response['decision'])}; {estimate}")
    else:
        printer.print_line((headline, "bold"), f"  {estimate}", (origin, "dim"))


def _format_estimate(response: JsonObject, positive_class: PositiveClass | None) -> str:
    """Return what the training data says about the record: an interval, an expected rate or a probability."""
    if _is_regression(response):
        low, high = map(format_number, response["interval"])
        return f"95% interval {low} to {high}, spread {format_number(response['spread'])}"
    probabilities = response["probabilities"]
    if positive_class and positive_class.value in probabilities:
        return positive_class.format_risk(probabilities[positive_class.value])
    if "action" in response or response["rule"].get("manual"):
        decision = response["decision"]
        return f"{format_percent(probabilities[decision])} probability of {format_value(decision)}"
    return f"{format_percent(response['confidence'])} confidence"


def _print_fired_rule(printer: Printer, response: JsonObject, stored_rule: Rule | None) -> None:
    rule = response["rule"]
    text = format_rule_statement(rule["text"], stored_rule.action if stored_rule else None)
    if "override" in rule:
        text += "  (override)"
    printer.print_rule(rule["id"], text, {})
    if stored_rule and stored_rule.unknown_note:
        printer.print_detail("note", stored_rule.unknown_note)
    statistics = rule["training"]
    if _is_regression(response):
        printer.print_detail("training", format_count(statistics["rows"], "row"))
    else:
        printer.print_detail("training", f"{statistics['correct']:,} of {statistics['rows']:,} correct")


def _format_step_value(step: JsonObject) -> str:
    """Return the record's value at one split of the path, followed by the surrogate split if one was used."""
    text = _format_sent_value(step["value"])
    if step.get("unknown") and step["value"] is not None:
        text += " (unseen)"
    if surrogate := step.get("stand_in"):
        text += f"; instead {surrogate['test']}, at {format_value(surrogate['value'])}"
    return text


def _print_explanation(printer: Printer, response: JsonObject) -> None:
    conditions = [condition["test"] for condition in response["reason"]]
    outcome_name = "action" if "action" in response else "decision"
    printer.print_line()
    printer.print_detail("because", " AND ".join(conditions) or f"no record gets another {outcome_name}")
    # Without labels, `reasons` only repeats the conditions.
    if response["reasons"] != conditions[: explanations.MAX_REASONS]:
        printer.print_detail("in words", "; ".join(response["reasons"]))
    for alternative in response["alternatives"]:
        changes = " AND ".join(
            f"{change['test']} (now {_format_sent_value(change['value'])})" for change in alternative["changes"]
        )
        printer.print_detail("would be", f"{format_value(get_outcome(alternative))} if {changes}")
    for gap in response["missing"]:
        if gap["matters"]:
            state = f"unseen ({format_value(gap['value'])})" if gap["unseen"] else "missing"
            outcomes = " or ".join(map(format_value, gap["could_give"][:_MAX_PRINTED_OUTCOMES]))
            printer.print_detail("unknown", f"{gap['field']} is {state}: a known value could have given {outcomes}")


def _format_sent_value(value: object) -> str:
    return "missing" if value is None else format_value(value)
