// The CUDA program that check.py traces. It checks its own results, and goes on after a failure.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cusolverDn.h>
#include <vector>

enum {
    COUNT = 1024,
    LAUNCHES = 100,
    GRAPH_RUNS = 5,
    SPINS = 5,
    ORDER = 1000
};

static int failures;

static void check(bool holds, const char *text)
{
    if (!holds && !failures++)
        fprintf(stderr, "workload: not so: %s\n", text);
}

#define CHECK(condition) check(condition, #condition)
#define OK(call) check((call) == 0, #call " succeeds")

template <typename T> __global__ void add(T *values, T amount)
{
    values[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}

__global__ void negate(float *values)
{
    values[blockIdx.x * blockDim.x + threadIdx.x] *= -1;
}

static void run_graph(float *values, cudaStream_t stream)
{
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    negate<<<COUNT / 256, 256, 0, stream>>>(values);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < GRAPH_RUNS; i++)
        OK(cudaGraphLaunch(executable, stream));
}

// Leaves its block allocated, for the summary to find.
static void run_kernels()
{
    std::vector<float> host(COUNT, 1);
    float *values = nullptr;
    cudaStream_t stream = nullptr;
    OK(cudaStreamCreate(&stream));
    OK(cudaMalloc(&values, COUNT * sizeof(float)));
    OK(cudaMemcpy(values, host.data(), COUNT * sizeof(float), cudaMemcpyHostToDevice));
    for (int i = 0; i < LAUNCHES; i++)
        add<<<COUNT / 256, 256, 0, stream>>>(values, 1.0F);
    OK(cudaStreamSynchronize(stream));
    run_graph(values, stream);
    OK(cudaMemcpy(host.data(), values, COUNT * sizeof(float), cudaMemcpyDeviceToHost));
    CHECK(host.back() == -(1 + LAUNCHES));
}

// Squares twice the identity, then factors the result.
static void run_solvers()
{
    std::vector<double> host(ORDER * ORDER);
    for (int i = 0; i < ORDER; i++)
        host[i * ORDER + i] = 2;
    const size_t bytes = host.size() * sizeof(double);
    const double one = 1, zero = 0;
    double *a = nullptr, *product = nullptr, *space = nullptr;
    int *info = nullptr, space_size = 0;
    cublasHandle_t blas = nullptr;
    cusolverDnHandle_t solver = nullptr;
    OK(cublasCreate(&blas));
    OK(cusolverDnCreate(&solver));
    OK(cudaMalloc(&a, bytes));
    OK(cudaMalloc(&product, bytes));
    OK(cudaMalloc(&info, sizeof(int)));
    OK(cudaMemcpy(a, host.data(), bytes, cudaMemcpyHostToDevice));
    OK(cublasDgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, ORDER, ORDER, ORDER, &one, a, ORDER, a, ORDER,
                   &zero, product, ORDER));
    OK(cusolverDnDpotrf_bufferSize(solver, CUBLAS_FILL_MODE_LOWER, ORDER, product, ORDER,
                                   &space_size));
    OK(cudaMalloc(&space, (space_size + 1) * sizeof(double)));
    OK(cusolverDnDpotrf(solver, CUBLAS_FILL_MODE_LOWER, ORDER, product, ORDER, space, space_size,
                        info));
    OK(cudaDeviceSynchronize());
    host.back() = 0;
    OK(cudaMemcpy(host.data(), product, bytes, cudaMemcpyDeviceToHost));
    CHECK(std::fabs(host.back() - 2) < 1e-12);
}

__global__ void spin(long long cycles)
{
    for (long long start = clock64(); clock64() - start < cycles;)
        continue;
}

// Times each kernel with a pair of events.
static void run_spins()
{
    cudaEvent_t start = nullptr, stop = nullptr;
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&stop));
    for (int i = 1; i <= SPINS; i++) {
        float ms = 0;
        OK(cudaEventRecord(start));
        spin<<<1, 1>>>(i * 20000000LL);
        OK(cudaEventRecord(stop));
        OK(cudaEventSynchronize(stop));
        OK(cudaEventElapsedTime(&ms, start, stop));
        CHECK(ms > 1);
    }
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "kernels")) {
            run_kernels();
        } else if (!strcmp(argv[i], "solvers")) {
            run_solvers();
        } else if (!strcmp(argv[i], "spins")) {
            run_spins();
        } else if (!strcmp(argv[i], "wait")) {
            puts("waiting");
            fflush(stdout);
            getchar();
        } else {
            cudaDeviceProp device;
            cudaError_t status = cudaGetDeviceProperties(&device, 0);
            puts(status ? cudaGetErrorString(status) : device.name);
            return status != cudaSuccess;
        }
    }
    return failures != 0;
}
