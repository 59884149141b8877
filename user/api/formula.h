/* Formulas over a call's arguments, such as `desc.pKernelName`, `count * 4` or `m * n * k`.
 * The caller holds the captured bytes, and lends them through an api_reader. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct api_formula;
struct api_type;

#define API_RETURN_VALUE (-2)

/* A part of a parameter's value. The value of an in, out or inout parameter is what it points to,
 * after the call unless it is in. A reference to a whole array parameter has its element's type. */
struct api_reference {
    int param; /* or API_RETURN_VALUE */
    uint32_t offset;
    const struct api_type *type;
    bool is_whole_array;
};

struct api_reader {
    /* Stores the `type->size` bytes of an integral reference in the low end of `bits`; the rest is
     * ignored. False if they are unknown: not captured, behind NULL, or not returned yet. */
    bool (*read)(const void *context, const struct api_reference *reference, uint64_t *bits);
    const void *context;
};

/* What the formula names, if it is nothing but a name. NULL otherwise. */
const struct api_reference *api_formula__reference(const struct api_formula *formula);
/* True if it is nothing but a number, and that is not negative. */
bool api_formula__constant(const struct api_formula *formula, uint64_t *number);
/* Bit N: it reads parameter N. */
uint64_t api_formula__params(const struct api_formula *formula);

/* The value, rounded to a whole number. False if `formula` is NULL, something that it needs is
 * unknown, or the result is negative or past 64 bits. */
bool api_formula__number(const struct api_formula *formula, const struct api_reader *reader,
                         uint64_t *number);
/* Whether it is not 0; `otherwise` if `formula` is NULL or something that it needs is unknown. */
bool api_formula__holds(const struct api_formula *formula, const struct api_reader *reader,
                        bool otherwise);
