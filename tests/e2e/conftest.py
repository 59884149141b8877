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


@pytest.fixture
def shared_kernel_cache(lab, tmp_path_factory):
    """PoCL then compiles each kernel once for all the tests."""
    lab.env["POCL_CACHE_DIR"] = str(tmp_path_factory.getbasetemp() / "pocl")


@pytest.fixture
def no_library_path(lab):
    """The programs use their run path, so gputrace cannot find a named library ahead of them."""
    del lab.env["LD_LIBRARY_PATH"]


@pytest.fixture(params=["launch", "pid", "library"])
def mode(request):
    """The three ways to say what to trace: a command, -p, and --uprobe-lib alone."""
    return request.param
