/* A failure's explanation, carried up to the code that prints it. Functions that can fail take a
 * `struct error *` last and return 0 or a negative errno. */
#pragma once

#include "base/alloc.h"

struct error {
    char text[1024];
};

/* The text names the thing, the cause and the next step, on one line. */
void error__format(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Sets the text, and has the value `code`. */
#define error__set(error, code, ...) (error__format(error, __VA_ARGS__), (code))
