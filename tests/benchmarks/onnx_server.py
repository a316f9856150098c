"""A serving peer: onnxruntime behind an async FastAPI route, which returns only a label.

onnxruntime has no build for Python 3.15. This module therefore runs on Python 3.14 in .venv-onnx, and can import only
the dependency group `onnx-peer`.
"""

import os

# This must be set before onnxruntime is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import create_model


def create_app():
    """Return an app that serves the ONNX file at the path in PEER_MODEL."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], options, providers=["CPUExecutionProvider"])
    field_names = session.get_modelmeta().custom_metadata_map["fields"].split(",")
    record_model = create_model("Record", **dict.fromkeys(field_names, (float, ...)))
    app = FastAPI()

    @app.get("/healthz")
    async def get_health():
        return "ok"

    @app.post("/predict")
    async def predict(record: record_model) -> dict[str, str]:
        features = np.array([list(record.__dict__.values())], np.float32)
        [labels] = session.run(["label"], {"x": features})
        return {"label": labels[0]}

    return app
