"""Clients are generated from the OpenAPI document, so a change to its structure must be deliberate.

To accept a change, run this file: python -m tests.service.api.test_openapi
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from rulewood_service.app import create_app
from tests.support import create_test_client

SNAPSHOT_PATH = Path(__file__).with_name("openapi.json")


def remove_descriptions(node):
    """Return the JSON value without its prose, which may be reworded freely."""
    if isinstance(node, list):
        return [remove_descriptions(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: remove_descriptions(value)
        for key, value in node.items()
        if key != "description" or isinstance(value, dict)
    }


def fetch_openapi_structure(directory):
    with create_test_client(create_app(f"sqlite:///{directory}/store.db")) as client:
        return remove_descriptions(client.get("/openapi.json").json())


def test_openapi_document_matches_snapshot(tmp_path):
    assert fetch_openapi_structure(tmp_path) == json.loads(SNAPSHOT_PATH.read_text())


if __name__ == "__main__":
    with TemporaryDirectory() as store_directory:
        SNAPSHOT_PATH.write_text(json.dumps(fetch_openapi_structure(store_directory), indent=1, sort_keys=True) + "\n")
