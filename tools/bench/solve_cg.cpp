// A target that solves a Poisson problem with ViennaCL's CG. Usage: solve_cg TURNS
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "../../tests/fixtures/work/poisson.h"

int main(int argc, char **argv)
try {
    const long turns = argc > 1 ? strtol(argv[1], nullptr, 10) : 1;
    const poisson problem(4096);
    problem.solve(); // builds the kernels

    setvbuf(stdout, nullptr, _IOLBF, 0);
    puts("ready");
    while (getchar() != EOF) {
        auto start = std::chrono::steady_clock::now();
        for (long turn = 0; turn < turns; turn++)
            problem.solve();
        std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
        printf("%.9f %ld\n", spent.count(), turns);
    }
    std::_Exit(0);
} catch (...) {
    return 1;
}
