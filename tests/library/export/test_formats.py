"""The dispatch to format modules."""

import subprocess
import sys

import rulewood
from rulewood.export import EXPORT_FORMATS
from tests.support import WEATHER


def test_only_the_requested_format_is_imported():
    rulewood.train(WEATHER, target="play").save("rules.json")
    script = "import sys, rulewood; rulewood.load('rules.json').export('dot'); print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in EXPORT_FORMATS if f"rulewood.export.{name}" in module_names] == ["dot"]
