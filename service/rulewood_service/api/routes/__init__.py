"""The API's routers. The name of a route determines its OpenAPI operation id and summary, so it must not change."""
