"""The HTTP API: routes, middleware and the state that a server process shares between requests."""
