"""OpenCL on PoCL, through the real loader."""

import re
import shutil

import pytest

from harness import TIMEOUT

pytestmark = pytest.mark.usefixtures("shared_kernel_cache")


def test_counts_arguments_and_statuses(lab, mode):
    flags = "--detail 3" + (" --uprobe-lib ./libOpenCL.so.1" if mode == "library" else "")
    trace = lab.trace(flags, "./cl setup launch=7 expect=7 fail", mode=mode)
    assert trace.counts() == {
        "clGetPlatformIDs": 1, "clGetDeviceIDs": 1, "clCreateContext": 1,
        "clCreateCommandQueueWithProperties": 1, "clCreateProgramWithSource": 1,
        "clBuildProgram": 1, "clCreateKernel": 2, "clCreateBuffer": 2, "clSetKernelArg": 2,
        "clEnqueueNDRangeKernel": 7, "clFinish": 1, "clEnqueueReadBuffer": 1, "clReleaseEvent": 1}

    devices = trace.one("clGetDeviceIDs")["args"]
    assert (devices["device_type"], devices["num_devices"]) == ("CL_DEVICE_TYPE_CPU", 1)
    assert trace.one("clBuildProgram")["args"]["options"] == "-DUNUSED=1"
    kernel, absent = trace.named("clCreateKernel")
    assert (kernel["args"]["kernel_name"], kernel["args"]["errcode_ret"], kernel["failed"]) == (
        "add_one", "CL_SUCCESS", False)
    assert absent["args"]["errcode_ret"] == "CL_INVALID_KERNEL_NAME"
    buffer, empty = trace.named("clCreateBuffer")
    assert buffer["args"]["flags"] == "CL_MEM_READ_WRITE|CL_MEM_COPY_HOST_PTR"
    assert buffer["args"]["context"] == trace.one("clCreateContext")["ret"]
    bad_index = trace.named("clSetKernelArg")[1]
    assert bad_index["ret"] == "CL_INVALID_ARG_INDEX"
    assert [call for call in trace.calls if call["failed"]] == [absent, empty, bad_index]

    launch = trace.named("clEnqueueNDRangeKernel")[0]["args"]
    assert (launch["kernel"], launch["global_work_size"], launch["local_work_size"]) == (
        kernel["ret"], [1024], [64])
    # The ninth argument, so on the stack, and written by the call.
    event = trace.one("clEnqueueReadBuffer")["args"]["event"]
    assert event == trace.one("clReleaseEvent")["args"]["event"] != "0x0"


def test_a_call_from_a_callback_nests(lab):
    trace = lab.trace("--detail 3", "./cl setup notify")
    assert trace.parent(trace.one("clRetainProgram")) == trace.named("clBuildProgram")[1]


def counts_in(table):
    return {name: int(count) for count, name in re.findall(r" (\d+) +(cl[A-Z]\w+)$", table, re.M)}


@pytest.mark.parametrize("command", [["clinfo"], ["clpeak", "--kernel-latency"]], ids=" ".join)
def test_counts_equal_those_of_other_tracers(lab, command):
    command = [shutil.which(command[0]), *command[1:]]
    lab.run("uftrace record --force --no-event --no-sched -d calls", command)
    expected = counts_in(lab.run("uftrace report -d calls -f call").out)
    assert sum(expected.values()) > 100
    # uftrace sees only calls through the PLT. ltrace sees the rest, but is too slow for them all.
    exported = re.findall(r" T (cl[A-Z]\w+)", lab.run("nm -D libOpenCL.so.1").out)
    others = "+".join(f"{name}@libOpenCL*" for name in exported if name not in expected)
    lab.start("ltrace -f -c -L -o others -x", others, command).finish(timeout=6 * TIMEOUT)
    expected.update(counts_in((lab / "others").read_text()))
    assert lab.trace("--detail 3", command).counts() == expected


def test_python_opens_the_library_late(lab):
    script = "import pyopencl as cl; print(cl.get_platforms()[0].get_devices()[0].name)"
    # The filter keeps probes off the system's BLAS, which NumPy loads.
    trace = lab.trace("-f cl[A-Z]*", ["/usr/bin/python3", "-c", script])
    assert trace.calls[0]["func"] == "clGetPlatformIDs"
    assert trace.counts()["clGetPlatformIDs"] == trace.counts()["clGetDeviceIDs"] == 2
    assert trace.target.out == lab.run(["/usr/bin/python3", "-c", script]).out
