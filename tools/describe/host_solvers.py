"""BLAS and LAPACK in their Fortran and C forms, and PETSc."""

from pathlib import Path

import fortran
from declarations import Function, Type
from headers import Headers, Source
from library import Library, includes


def read_lapack(headers: Headers) -> list[Function]:
    roots = [Path(folder) for folder in headers.folders if (Path(folder) / "BLAS/SRC").is_dir()]
    if not roots:
        raise SystemExit("describe: name the folder of reference LAPACK's sources with -I")
    headers.types["blas_int"] = Type("int", "typedef int32_t blas_int")
    return fortran.read_sources(roots[0]) + headers.functions()


LAPACK = Library(
    "the sources of reference LAPACK 3.12, and cblas.h and lapacke.h of 3.11",
    Source("typedef int blas_int;\n#define CBLAS_INT blas_int\n#define lapack_int blas_int\n"
           + includes("cblas.h", "lapacke.h"), r"(cblas|LAPACKE)_\w+",
           renamed={"blas_int": "blas_int"}),
    read_lapack)

# PETSc's headers name no parameters, so these are the names in its manual.
PETSC_PARAMS = {
    "KSPSetUp": "ksp", "KSPSolve": "ksp b x", "KSPSolveTranspose": "ksp b x",
    "KSPMatSolve": "ksp B X", "PCSetUp": "pc", "PCApply": "pc x y", "SNESSetUp": "snes",
    "SNESSolve": "snes b x", "SNESComputeFunction": "snes x y",
    "SNESComputeJacobian": "snes X A B", "TSSetUp": "ts", "TSSolve": "ts u", "TSStep": "ts",
    "TaoSetUp": "tao", "TaoSolve": "tao", "MatMult": "mat x y", "MatMultTranspose": "mat x y",
    "MatMultAdd": "mat v1 v2 v3", "MatSolve": "mat b x", "MatAssemblyBegin": "mat type",
    "MatAssemblyEnd": "mat type", "MatLUFactorNumeric": "fact mat info",
    "MatCholeskyFactorNumeric": "fact mat info",
}


def read_petsc(headers: Headers) -> list[Function]:
    functions = headers.functions()
    for function in functions:
        for param, name in zip(function.params, PETSC_PARAMS[function.name].split(), strict=True):
            param.name = name
    return functions


PETSC = Library(
    "the headers of PETSc 3.18",
    Source(includes("petsc.h"), "|".join(PETSC_PARAMS), str.lower, {"MatFactorInfo": "void"}),
    read_petsc)
