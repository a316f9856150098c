"""The `keys` command and its subcommands, whose docstrings are their `--help` text."""

from typing import Annotated

from cyclopts import App, Parameter

from rulewood.evaluation import format_timestamp
from rulewood_service.cli.output import Printer, print_json, print_warning
from rulewood_service.cli.parameters import AuthorOption, JsonFlag, resolve_author
from rulewood_service.store.database import Store
from rulewood_service.store.keys import KeyRole
from rulewood_service.workflows import keys

KeyNameArgument = Annotated[str, Parameter(help="The key's name, which the history shows as the author.")]

keys_app = App(name="keys", version_flags=[])


@keys_app.default
@keys_app.command(name="list")
def list_keys(*, json: JsonFlag = False) -> None:
    """List the API keys, including revoked ones."""
    with Store() as store:
        api_keys = keys.list_keys(store)
    if json:
        print_json(api_keys)
        return
    if not api_keys:
        print_warning(
            "There are no keys, so only this machine is answered. Run `rulewood keys create NAME --role admin`."
        )
        return
    rows = []
    for key in api_keys:
        revoked_at = format_timestamp(key.revoked_at) if key.revoked_at else ""
        rows.append([key.name, key.role, format_timestamp(key.created_at), key.created_by, revoked_at])
    Printer().print_table(["Key", "Role", "Made", "By", "Revoked"], rows)


@keys_app.command(name="create")
def create_key(
    name: KeyNameArgument,
    /,
    *,
    role: Annotated[KeyRole, Parameter(help="The role, which determines the key's permissions.")],
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Create an API key and print it. It cannot be shown again."""
    with Store(create=True) as store:
        new_key = keys.create_key(store, name, role, resolve_author(by))
        is_first_key = len(keys.list_keys(store)) == 1
    warning = "Keep this key now, as it cannot be shown again."
    if is_first_key:
        warning += " From here on, every call needs a key."
    print_warning(warning)
    if json:
        print_json(new_key)
    else:
        print(new_key.key)


@keys_app.command(name="revoke")
def revoke_key(name: KeyNameArgument, /, *, json: JsonFlag = False) -> None:
    """Revoke an API key, and end every browser session that used it."""
    with Store() as store:
        revoked_key = keys.revoke_key(store, name)
    if json:
        print_json(revoked_key)
    else:
        print(f"Key {name} is revoked.")
