/* Patterns over names: * ? [a-z] and (this|that). Matching never backtracks, so its cost is at most
 * the pattern's length times the name's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Of a longer name, such as a C++ symbol, only a pattern that ends in * matches the rest. */
#define API_MAX_NAME 126

/* Why the pattern is malformed, or NULL. Only a well-formed one may be matched. */
const char *api_glob__fault(const char *pattern);
/* Adds the steps that it took to `work`. */
bool api_glob__matches(const char *pattern, const char *name, size_t *work);
bool api_glob__is_literal(const char *pattern);

/* For an affix, "PREFIX*SUFFIX": copies the part of `name` that * stands for. */
bool api_affix__strip(const char *affix, const char *name, char stem[API_MAX_NAME + 1]);
