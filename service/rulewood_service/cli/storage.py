"""The `storage` command."""

from typing import Annotated

from cyclopts import Parameter, validators

from rulewood.evaluation import format_bytes, format_count
from rulewood_service.cli.output import Printer, print_json, print_warning
from rulewood_service.cli.parameters import JsonFlag
from rulewood_service.store.database import Store
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring.storage import describe_storage, set_capacity, trim_log

_BYTES_PER_GIGABYTE = 1e9


def manage_storage(
    *,
    trim: Annotated[bool, Parameter(help="Delete decisions older than their model's retention period now.")] = False,
    capacity: Annotated[
        float | None,
        Parameter(
            help="The size in gigabytes that the store may grow to. 0 clears the setting.",
            validator=validators.Number(gte=0, lt=1e9),
        ),
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Optionally trim the decision log and set the capacity, then print the store's size and growth rate."""
    with Store() as store:
        deleted_counts = trim_log(store, ModelCache(store)) if trim else {}
        if capacity is None:
            storage = describe_storage(store)
        else:
            storage = set_capacity(store, round(capacity * _BYTES_PER_GIGABYTE))
    if json:
        print_json({**dict(storage), "trimmed": deleted_counts})
        return
    printer = Printer()
    for model, deleted_count in deleted_counts.items():
        printer.print_line(f"{format_count(deleted_count, 'decision')} of {model} deleted.")
    if trim and not deleted_counts:
        printer.print_line("No model has a retention period, so nothing was deleted.")
    row = [format_bytes(storage.bytes), format_bytes(storage.room), format_bytes(storage.bytes_per_day)]
    printer.print_table([">In use", ">Room left", ">Growth a day"], [row])
    if storage.warning:
        print_warning(storage.warning)
