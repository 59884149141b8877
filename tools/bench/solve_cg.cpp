// A target that solves a Poisson problem with ViennaCL's CG. Usage: solve_cg TURNS
#define CL_TARGET_OPENCL_VERSION 120
#define VIENNACL_WITH_OPENCL
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <viennacl/compressed_matrix.hpp>
#include <viennacl/linalg/cg.hpp>

int main(int argc, char **argv)
try {
    const unsigned size = 4096;
    const long turns = argc > 1 ? strtol(argv[1], nullptr, 10) : 1;
    std::vector<std::map<unsigned, double>> rows(size);
    for (unsigned i = 0; i < size; i++) {
        rows[i][i] = 2;
        if (i)
            rows[i][i - 1] = rows[i - 1][i] = -1;
    }
    viennacl::compressed_matrix<double> matrix(size, size);
    viennacl::copy(rows, matrix);
    viennacl::vector<double> right(size);
    viennacl::copy(std::vector<double>(size, 1.0), right);
    viennacl::linalg::cg_tag settings(1e-10, 100);
    viennacl::linalg::solve(matrix, right, settings); // builds the kernels

    setvbuf(stdout, nullptr, _IOLBF, 0);
    puts("ready");
    while (getchar() != EOF) {
        auto start = std::chrono::steady_clock::now();
        for (long turn = 0; turn < turns; turn++)
            viennacl::linalg::solve(matrix, right, settings);
        std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
        printf("%.9f %ld\n", spent.count(), turns);
    }
    std::_Exit(0);
} catch (...) {
    return 1;
}
