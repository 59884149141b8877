/* Which of a solver's parameters say how large the problem is. */
#pragma once

#include "api/model.h"

/* Bit N: parameter N is an integer that is passed in and is not about the layout in memory. */
uint64_t dimensions__of(const struct api_function *function);
