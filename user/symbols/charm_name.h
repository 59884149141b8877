/* The names of Charm++ entry methods, from those of the wrappers that its translator writes. */
#pragma once

/* "CkIndex_Hello::_call_greet_marshall2" gives "Hello::greet". Any other name is only copied.
 * The caller frees the result. */
char *charm_name(const char *wrapper);
