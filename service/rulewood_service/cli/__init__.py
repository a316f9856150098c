"""The `rulewood` command line.

`app.COMMANDS` maps each command to its function, which is in a module named after that command or a related one.
A command function's parameter names are its flags. `parameters`, `output` and `progress` hold what commands share.
"""

lazy from rulewood_service.cli.app import main

__all__ = ["main"]
