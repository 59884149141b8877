import signal

import pytest

pytest.register_assert_rewrite("harness", "jsonl")

from harness import Lab  # noqa: E402

# A background job or nohup ignores these, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def lab():
    with Lab() as own:
        yield own


@pytest.fixture(params=["launch", "pid", "library"])
def mode(request):
    """The three ways to say what to trace: a command, -p, and --uprobe-lib alone."""
    return request.param
