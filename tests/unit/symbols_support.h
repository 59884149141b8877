/* Fixtures for the tests of user/symbols, and what binutils says about them. */
#pragma once

#include "unit.h"

#include <stdio.h>
#include <string.h>
#include <sys/types.h>

#include "symbols/image.h"

#ifdef __x86_64__
#define FIXTURE_MACHINES "x86_64", "aarch64"
#else
#define FIXTURE_MACHINES "aarch64"
#endif

/* Valid until the next call. */
const char *symbols_fixture(const char *format, ...) PRINTF_LIKE(1);
struct image *open_image(const char *path);
/* The first function of that name. */
const struct elf_function *function_named(struct image *image, const char *name);

typedef VEC(char *) line_list;

/* The output of a shell command, which must succeed. */
line_list command_lines(const char *format, ...) PRINTF_LIKE(1);
void free_lines(line_list *lines);
/* A symbol's value as readelf gives it. */
uint64_t label_address(const char *path, const char *label);

/* A running tests/fixtures/symbols/blocked.c, and what it reported. */
struct blocked_process {
    pid_t pid;
    int input;
    struct {
        long thread, count;
        uint64_t addresses[64];
    } report;
    uint64_t sp, pc;
};

/* Returns once the process is blocked. */
struct blocked_process start_blocked(const char *path, const char *mode);
void finish_blocked(struct blocked_process *process);
