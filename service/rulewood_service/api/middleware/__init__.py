"""The ASGI layer in front of FastAPI: access control, admission control and the single-decision fast path."""
