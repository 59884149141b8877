/* The insides of a formula, private to this folder. It is parsed with names in it, and then bound
 * to one function, which replaces them by references and numbers. */
#pragma once

#include "api/description.h"

#define FORMULA_MAX_OPERANDS 8
#define FORMULA_MAX_DEPTH 64
#define FORMULA_MAX_NODES 2048 /* with its definitions written out */

enum formula_operator {
    FORMULA_NUMBER,
    FORMULA_REFERENCE,
    /* Only before binding. */
    FORMULA_NAME,
    FORMULA_MEMBER,
    FORMULA_INDEX,
    FORMULA_CALL,

    FORMULA_CHOICE,
    FORMULA_OR,
    FORMULA_AND,
    FORMULA_BITS,
    FORMULA_EQUAL,
    FORMULA_UNEQUAL,
    FORMULA_LESS,
    FORMULA_AT_MOST,
    FORMULA_GREATER,
    FORMULA_AT_LEAST,
    FORMULA_ADD,
    FORMULA_SUBTRACT,
    FORMULA_MULTIPLY,
    FORMULA_DIVIDE,
    FORMULA_MIN,
    FORMULA_MAX,
};

struct api_formula {
    enum formula_operator op;
    uint8_t operand_count, depth;
    uint16_t nodes;
    const struct api_formula *const *operands;
    union {
        int64_t number;
        const char *name;
        struct api_reference reference;
    };
};

/* `define NAME(PARAMS) = BODY` */
struct formula_definition {
    const char *params[FORMULA_MAX_OPERANDS];
    size_t param_count;
    const struct api_formula *body;
};

/* A copy of `node` in the arena, or NULL if an operand is NULL or it would be too big. */
const struct api_formula *formula__make(struct arena *arena, struct api_formula node);

/* NULL after a failure. */
const struct api_formula *parser__formula(struct parser *parser);
void parser__define(struct parser *parser);

/* NULL if it does not suit the function; `why` then says what it lacks. */
const struct api_formula *formula__bind(const struct api_formula *formula,
                                        struct description *description,
                                        const struct api_function *function, const char **why);
bool formula__has_shape(const struct api_formula *formula, const struct api_function *function,
                        enum api_slot_shape shape);
