import pytest

pytest.register_assert_rewrite("harness", "jsonl")

from harness import Lab  # noqa: E402


@pytest.fixture
def lab():
    with Lab() as own:
        yield own


@pytest.fixture(params=["launch", "pid", "library"])
def mode(request):
    """The three ways to say what to trace: a command, -p, and --uprobe-lib alone."""
    return request.param
