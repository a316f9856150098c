"""The command table, and the entry point that runs a command and reports its errors."""

import atexit
import gc
import io
import os
import re
import sys
lazy from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter
lazy from pydantic import ValidationError

from rulewood.core import RulewoodError
lazy from rulewood.core import format_validation_error
lazy from rulewood_service.cli.output import print_json, print_warning

# Each command's "module:attribute" and help text, in the order that `--help` lists their first paragraphs.
# A module is imported only when one of its commands runs, which keeps `--help` fast.
_OUT_OF_MEMORY_MESSAGE = (
    "There is not enough memory for this command. To train with less, select fewer rows with --query, or grow a "
    "smaller tree with --min-branch or --max-depth."
)

COMMANDS = {
    "demo": ("serve:run_demo", "Train three sample models and serve them."),
    "import": ("sources:import_table", "Load a file into a new SQL table."),
    "sources": ("sources:sources_app", "List, add or remove databases registered by name."),
    "profile": ("train:profile_columns", "Show how each column would be used, without training."),
    "train": ("train:train_version", "Learn rules from a table or file. Without --source, use the model's spec."),
    "retrain": (
        "retrain:retrain_model",
        "Retrain from the live version, and apply the promotion gate to the result.\n\n"
        "Exit status: 0 promoted, 1 failed, 2 usage error, 3 awaiting_review, 4 unchanged, 5 rejected, 6 cancelled.",
    ),
    "jobs": ("jobs:manage_jobs", "List retraining jobs, show one, or cancel it."),
    "publish": ("train:publish_version", "Store a JSON export, or a rule set trained in Python, as a version."),
    "models": ("models:list_models", "List the models."),
    "versions": ("models:list_versions", "List a model's versions and promotions."),
    "report": ("train:show_report", "Show a version's training report."),
    "spec": ("train:show_spec", "Print a version's source, target, fields and options as TOML."),
    "rules": ("rules:list_rules", "Show a version's rules, as a list or a tree."),
    "rule": ("rules:show_rule", "Show one rule with its annotations and rows, or annotate it."),
    "why": ("why:show_split_diagnostics", "Show a node's split diagnostics: the gain of each field's best split."),
    "decide": ("decide:decide_record", "Decide one record, and show its path through the tree."),
    "explain": ("decide:explain_record", "Decide one record, with its shortest reason and what would change it."),
    "decisions": ("decisions:show_decisions", "Search or export the decision log, show one decision, or replay it."),
    "score": ("score:score_rows", "Decide every row of a table or file."),
    "evaluate": ("score:evaluate_version", "Evaluate a version on a table or file that has the target column."),
    "export": (
        "export:write_export",
        "Write a version as SQL, Python, JDM, DMN, PMML, JSON, xlsx, Markdown, DOT or SVG.",
    ),
    "serve": ("serve:serve_http", "Serve decisions and the workbench over HTTP."),
    "worker": ("serve:start_worker", "Run jobs, schedules, monitoring and the webhook separately from the server."),
    "actuals": ("actuals:record_actuals", "Record the observed outcomes of logged decisions, from a table or file."),
    "drift": ("drift:show_drift", "Compare recent traffic and actuals with the training data."),
    "replay": ("replay:replay_decisions", "Replay logged traffic on a candidate version, and score it on the actuals."),
    "edit": ("edit:edit_version", "Change outcomes or thresholds, collapse nodes or add overrides, as a new version."),
    "overrides": ("edit:manage_overrides", "Print a version's overrides, or replace them from a file."),
    "diff": ("diff:diff_versions", "Compare two versions' rules, metrics and decisions."),
    "approve": ("promote:approve_version", "Approve a version."),
    "reject": ("promote:reject_version", "Reject a version, so that it cannot be promoted."),
    "promote": ("promote:promote_version", "Make a version live."),
    "rollback": ("promote:roll_back_promotion", "Undo the latest promotion."),
    "history": ("history:show_history", "List reviews and promotions, or show which version was live at a given time."),
    "settings": ("settings:manage_settings", "Show or change a model's labels, privacy, schedule, gate and retention."),
    "keys": ("keys:keys_app", "List, create or revoke API keys."),
    "webhook": ("webhook:manage_webhook", "Show, set or remove the webhook for job results and alerts."),
    "storage": ("storage:manage_storage", "Show the store's size and growth rate, or trim the decision log."),
}

_EXIT_ERROR = 1
_EXIT_USAGE = 2
_EXIT_INTERRUPTED = 130

# Matches the password in "user:PASSWORD@host/", "password=PASSWORD" and "pwd=PASSWORD".
_PASSWORD_PATTERN = re.compile(
    r"""(?<=:)(?!//)[^\s:]+(?=@[\w.\[-]+[:/])|(?:(?<=password=)|(?<=pwd=))[^\s;&"]+""", re.IGNORECASE
)


def _create_app() -> App:
    root_app = App(
        name="rulewood",
        help="Readable if-then rules from SQL tables. The store is RULEWOOD_DATABASE_URL, by default ./rulewood.db.",
        help_format="plaintext",
        suppress_keyboard_interrupt=False,
        version=lambda: version("rulewood"),
        default_parameter=Parameter(negative=(), show_default=lambda default: str(default) if default else None),
    )
    for index, (name, (import_path, help_text)) in enumerate(COMMANDS.items()):
        root_app.command(f"{__package__}.{import_path}", name=name, help=help_text, sort_key=index)
    return root_app


app = _create_app()


def main(arguments: list[str] | None = None) -> int:
    """Run the command in `arguments`, which defaults to `sys.argv[1:]`, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
    _configure_process()
    as_json = "--json" in arguments
    exit_status: int | None = None
    try:
        exit_status = app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
    except CycloptsError as error:
        _print_error(_format_usage_error(error, arguments), as_json)
        return _EXIT_USAGE
    except RulewoodError as error:
        _print_error(str(error), as_json)
        return _EXIT_ERROR
    except MemoryError:
        _print_error(_OUT_OF_MEMORY_MESSAGE, as_json)
        return _EXIT_ERROR
    except BrokenPipeError:
        # The reader has exited, as in `rulewood rules loans | head`. Redirect stdout so that the final flush succeeds.
        null_descriptor = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null_descriptor, sys.stdout.fileno())
    except KeyboardInterrupt:
        _print_error("Interrupted. Nothing was left half done.", as_json)
        return _EXIT_INTERRUPTED
    return exit_status or 0


def _configure_process() -> None:
    # A command allocates many objects but few reference cycles, so collect rarely, and not at all on exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The terminal's encoding may lack characters that occur in the user's data.
        sys.stdout.reconfigure(errors="backslashreplace")


def _format_usage_error(error: CycloptsError, arguments: list[str]) -> str:
    cause = error.__cause__ or error.__context__
    message = format_validation_error(cause) if isinstance(cause, ValidationError) else str(error)
    if arguments and arguments[0] in COMMANDS:
        return f"{message} See `rulewood {arguments[0]} --help`."
    return f"{message} See `rulewood --help`."


def _print_error(message: str, as_json: bool) -> None:
    # A message often quotes a mistyped argument, which may be a URL with a password.
    masked_message = _PASSWORD_PATTERN.sub("***", message)
    print_warning(f"Error: {masked_message}")
    if as_json:
        print_json({"error": masked_message})
