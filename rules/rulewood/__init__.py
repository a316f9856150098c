"""Readable if-then rules, learnt with C4.5 and its relatives."""

# Every package's imports are lazy, so that the service and the command line start without numba.
lazy from rulewood.core.conditions import Condition
lazy from rulewood.core.errors import DataError, RecordError, RulewoodError
lazy from rulewood.core.options import Options
lazy from rulewood.export.formats import ExportError
lazy from rulewood.inference.decision import Decision
lazy from rulewood.model.rule import Rule
lazy from rulewood.ruleset import RuleSet, load
lazy from rulewood.training.trainer import retrain, train

__all__ = [
    "Condition",
    "DataError",
    "Decision",
    "ExportError",
    "Options",
    "RecordError",
    "Rule",
    "RuleSet",
    "RulewoodError",
    "load",
    "retrain",
    "train",
]
