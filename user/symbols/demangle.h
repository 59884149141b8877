/* C++ names as their authors wrote them. The symbol is untrusted. */
#pragma once

#include <stdbool.h>

/* "ns::f<int>(char const*)", or without `with_parameters` "ns::f<int>". A name that is not mangled
 * comes back as it is. The caller frees the result. */
char *demangle(const char *symbol, bool with_parameters);
