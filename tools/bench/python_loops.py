"""The targets in Python. Usage: python_loops.py pyopencl|numpy TURNS"""

import importlib
import os
import sys
import time
from collections.abc import Callable

Turn = Callable[[], object]

# By name, so that type checks need neither package.
numpy = importlib.import_module("numpy")


def launch_and_read() -> Turn:
    cl = importlib.import_module("pyopencl")
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    source = "kernel void twice(global float *v) { v[get_global_id(0)] *= 2; }"
    kernel = cl.Program(context, source).build().twice
    host = numpy.zeros(1 << 16, numpy.float32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=host)

    def turn() -> None:
        kernel(queue, host.shape, None, buffer)
        cl.enqueue_copy(queue, host, buffer)

    return turn


def solve() -> Turn:
    matrix = numpy.random.default_rng(1).random((128, 128))
    return lambda: numpy.linalg.solve(matrix, matrix[0])


def main() -> None:
    turn = {"pyopencl": launch_and_read, "numpy": solve}[sys.argv[1]]()
    turns = int(sys.argv[2])
    turn()
    print("ready", flush=True)
    while sys.stdin.readline():
        start = time.perf_counter()
        for _ in range(turns):
            turn()
        print(time.perf_counter() - start, turns, flush=True)
    # The interpreter's clean-up would count as traced time.
    os._exit(0)


if __name__ == "__main__":
    main()
