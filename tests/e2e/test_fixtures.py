"""The fixtures pass their own checks untraced, so a failure under gputrace is gputrace's."""

import pytest


@pytest.mark.small
def test_plain_library(lab):
    run = lab.run("./plain threads=2 fork=2 leaf=3 outer say=x end end tail=4 recurse=9 local many",
                  "untouched faults=200 spin loop=9 own")
    assert run.out == "x\n" * 4


@pytest.mark.small
def test_level_zero_runs_on_a_private_loader(lab):
    run = lab.start("./ze setup launch alloc fail copy region group barrier poll sync tools bad",
                    "hang").waiting()
    with open(f"/proc/{run.pid}/maps") as maps:
        assert str(lab / "libze_loader.so.1") in maps.read()
    run.resume().finish()


def test_opencl_runs_on_a_private_loader(lab):
    run = lab.start("./cl setup launch=3 expect=3 fail notify wait").waiting()
    with open(f"/proc/{run.pid}/maps") as maps:
        assert str(lab / "libOpenCL.so.1") in maps.read()
    run.resume().finish()
