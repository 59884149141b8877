"""`make soak` runs this for ten minutes; the test suite, for a few seconds.

A job of 64 threads and short-lived children works in rounds. One tracer follows it throughout
while others attach and detach, and each must count exactly the rounds that it saw.
"""

import os
import signal
import statistics
import time

from harness import until
from system import bpf_objects, status, still_loaded

SECONDS = float(os.environ.get("GPUTRACE_SOAK_SECONDS", "4"))
THREADS, CHILDREN, CALLS = 64, 8, 50
# `exec` takes the rest of the line, so it comes last.
ROUND = (f"threads={THREADS} launch={CALLS} end "
         f"fork={CHILDREN} launch={CALLS} exec ./ze setup launch={CALLS}")
PER_ROUND = (THREADS + 2 * CHILDREN) * CALLS
# Until then the tracer's bounded tables are still filling.
WARM_UP_ROUNDS = 20
LAUNCHES = "-f zeCommandListAppendLaunchKernel"


def sample(pid):
    """Private memory in KiB, and open descriptors."""
    return int(status(pid)["RssAnon"].split()[0]), len(os.listdir(f"/proc/{pid}/fd"))


def visit(lab, steady, job):
    """Attaches for one round, and leaves nothing behind."""
    visitor = lab.attach(LAUNCHES, "--no-children -p", job)
    objects = bpf_objects(visitor.pid)
    steady.resume().waiting()
    trace = visitor.stop().trace()
    assert list(trace.counts("tid").values()) == [CALLS] * THREADS and trace.lost == 0
    assert trace.counts("ret") == {"ZE_RESULT_SUCCESS": THREADS * CALLS}
    until(lambda: not still_loaded(objects), "the kernel to drop everything")
    visitor.trace_path.unlink()
    lab.forget(visitor)


def test_soak(lab):
    steady = lab.start(lab.binary, LAUNCHES, "-c -- ./ze setup pid repeat=1000000000 wait",
                       ROUND).waiting()
    (job, _), = steady.printed_ids()
    samples = []
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline or len(samples) < 6:
        visit(lab, steady, job)
        samples.append(sample(steady.pid) + sample(job))
    os.kill(job, signal.SIGTERM)
    calls = len(samples) * PER_ROUND
    assert f"{calls} calls 0 lost" in steady.finish(128 + signal.SIGTERM).err.replace(",", "")

    third = len(samples) // 3
    middle, last = ([statistics.median(column) for column in zip(*part)]
                    for part in (samples[third:2 * third], samples[2 * third:]))
    print(f"\n{len(samples)} attachments, {calls} calls; KiB and descriptors of the tracer and of "
          f"the job: {middle} in the middle third, {last} in the last")
    tracer_kib = 1024 if third >= WARM_UP_ROUNDS else 32 * 1024
    assert steady.err.count("Test device") <= 1, "ended children leave no rows behind"
    for before, after, allowance in zip(middle, last, (tracer_kib, 2, 1024, 0)):
        assert after - before <= allowance
