"""HIP, rocBLAS and rocSOLVER, which follow the conventions of their CUDA counterparts."""

from headers import Source
from library import Library, includes
from nvidia import label, read_runtime, read_solver

# These have other layouts or values in HIP 5.
UNSTABLE = ("hipDeviceProp_tR0600", "hipPointerAttribute_t", "HIP_MEMCPY3D", "hip_Memcpy2D",
            "hipExternalMemoryBufferDesc", "hipExternalMemoryHandleDesc",
            "hipExternalSemaphoreHandleDesc", "hipExternalSemaphoreSignalParams",
            "hipExternalSemaphoreWaitParams")

HIP = Library(
    "the headers of HIP 6.3",
    Source("#define __HIP_PLATFORM_AMD__\n" + includes("hip/hip_runtime_api.h"),
           r"(__)?hip[A-Z]\w+(?<!_spt)", label, {name: "void" for name in UNSTABLE}),
    read_runtime)

ROCBLAS = Library(
    "the headers of rocBLAS 4.4", Source(includes("rocblas/rocblas.h"), r"rocblas_\w+", label),
    read_solver)

ROCSOLVER = Library(
    "the headers of rocSOLVER 3.28",
    Source(includes("rocsolver/rocsolver.h"), r"rocsolver_\w+", label), read_solver)
