"""A serving peer: Rulewood's rules as a first-hit decision table in zen-engine, behind FastAPI, with tracing on."""

import json
import os
from itertools import pairwise
from pathlib import Path

import zen
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse


def _format_condition(condition):
    """Return a numeric condition as a ZEN unary expression."""
    lower_bound = condition["above"]
    upper_bound = condition["at_most"]
    if lower_bound is None:
        return f"<= {upper_bound}"
    if upper_bound is None:
        return f"> {lower_bound}"
    return f"({lower_bound}..{upper_bound}]"


def _build_table_row(rule, field_names):
    cells = dict.fromkeys(field_names, "")
    for condition in rule["conditions"]:
        cells[condition["field"]] = _format_condition(condition)
    return cells | {"_id": rule["id"], "label": json.dumps(rule["outcome"])}


def _build_table_column(name):
    return {"id": name, "name": name, "field": name}


def export_decision_table(rules, field_names, output_path):
    """Write the output of `rulewood rules --json` as a JDM graph. Every field must be numeric."""
    table = {
        "hitPolicy": "first",
        "inputs": [_build_table_column(name) for name in field_names],
        "outputs": [_build_table_column("label")],
        "rules": [_build_table_row(rule, field_names) for rule in rules],
    }
    nodes = [
        {"id": "input", "name": "input", "type": "inputNode"},
        {"id": "decisionTable", "name": "decisionTable", "type": "decisionTableNode", "content": table},
        {"id": "output", "name": "output", "type": "outputNode"},
    ]
    edges = [
        {"id": str(index), "sourceId": source["id"], "targetId": target["id"]}
        for index, (source, target) in enumerate(pairwise(nodes))
    ]
    output_path.write_text(json.dumps({"nodes": nodes, "edges": edges}))


def create_app():
    """Return an app that serves the JDM file at the path in PEER_MODEL."""
    graph_json = Path(os.environ["PEER_MODEL"]).read_text()
    decision = zen.ZenEngine().create_decision(graph_json)
    app = FastAPI()

    @app.get("/healthz")
    async def get_health():
        return "ok"

    @app.post("/predict")
    async def predict(request: Request):
        return JSONResponse(decision.evaluate(await request.body(), {"trace": True}))

    return app
