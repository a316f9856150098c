"""An assertion helper for the API's error responses."""


def assert_problem(response, expected_status):
    """Assert that `response` is an RFC 9457 problem document with `expected_status`, and return its body."""
    assert response.status_code == expected_status, response.text
    assert response.headers["content-type"] == "application/problem+json", response.headers
    problem = response.json()
    assert problem["status"] == expected_status, problem
    return problem
