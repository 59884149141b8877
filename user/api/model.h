/* What a description says about a library: its types, its functions and what they mean.
 * Everything here is owned by its library and never changes once it has been handed out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "api/role.h"

#define API_MAX_PARAMS 64

enum api_kind {
    API_VOID,
    API_INT,
    API_BOOL,
    API_CHAR,    /* one character, such as LAPACK's 'N' */
    API_FLOAT,   /* 4 or 8 bytes */
    API_ADDRESS, /* a pointer that is not followed, or any other word best shown in hex */
    API_HANDLE,  /* an address that names an object */
    API_ENUM,
    API_FLAGS,
    API_STRING, /* a pointer to text that ends in a NUL */
    API_ARRAY,  /* `size / element->size` elements in place; text if they are API_CHAR */
    API_STRUCT,
};

struct api_constant {
    const char *name;
    int64_t value;
    const char *spelling; /* on a bench client's command line; NULL: as its name */
};

struct api_field {
    const char *name;
    const struct api_type *type;
    uint32_t offset; /* the field lies wholly inside its struct */
};

/* Scalars are 1, 2, 4 or 8 bytes. Types nest to a bounded depth, and never in a cycle. */
struct api_type {
    const char *name;
    enum api_kind kind;
    uint32_t size;
    bool is_signed;
    const char *label; /* API_HANDLE: the word in "queue#1" */
    const struct api_constant *constants;
    size_t constant_count;
    const struct api_field *fields;
    size_t field_count;
    const struct api_type *element;
    uint8_t alignment;
    uint8_t depth; /* of structs and arrays inside it */
};

/* The first name that an enum gives to `value`, or NULL. */
const char *api_type__constant_name(const struct api_type *type, int64_t value);

/* Whether its value is one whole number: not void, a float, an array or a struct. */
static inline bool api_type__is_integral(const struct api_type *type)
{
    return type->kind != API_VOID && type->kind != API_FLOAT && type->kind != API_ARRAY &&
           type->kind != API_STRUCT;
}

/* The low `size` bytes of `bits`, extended as the integral type's sign says. */
static inline int64_t api_type__extend(const struct api_type *type, uint64_t bits)
{
    if (type->size == 0 || type->size >= sizeof(bits))
        return (int64_t)bits;
    unsigned spare = 64 - 8 * type->size;
    return type->is_signed ? (int64_t)(bits << spare) >> spare : (int64_t)(bits << spare >> spare);
}

enum api_direction {
    API_BY_VALUE,
    API_IN, /* this and the next two: a pointer to `type` */
    API_OUT,
    API_INOUT,
};

#define API_NO_PARAM (-1)

struct api_param {
    const char *name;
    const struct api_type *type;
    enum api_direction direction;
    /* It points to several elements: `fixed_length`, or as many as `length_param` says. After the
     * call, only the first `filled_param` of them mean anything. Elements of API_CHAR are text. */
    bool is_array;
    uint32_t fixed_length;
    int length_param, filled_param;
    bool is_byte_count; /* shown as "16 KiB" */
    /* If set, the pointer leads to `type` only in calls where this is not 0, as with a query whose
     * answer's type depends on the question. In other calls it is just an address. */
    const struct api_formula *condition;
};

/* Programs built with gputrace.h hold these numbers, so new ones go at the end. */
enum api_channel {
    API_CHANNEL_LAUNCH,
    API_CHANNEL_COPY,
    API_CHANNEL_MEMORY,
    API_CHANNEL_SYNC,
    API_CHANNEL_SOLVER,
    API_CHANNEL_COMM,
    API_CHANNEL_SETUP,
    API_CHANNEL_QUERY,
    API_CHANNEL_MARKER,
    API_CHANNEL_OTHER,
    API_CHANNELS,
};

const char *api_channel__name(enum api_channel channel);
bool api_channel__parse(const char *name, enum api_channel *channel);

enum api_status_source {
    API_STATUS_NONE,
    API_STATUS_RETURNED,
    API_STATUS_IN_PARAM, /* an output such as errcode_ret or info */
};

/* A call failed if its status is known and is none of `successes`. Where there is no status, or
 * it could not be read, it failed if `null_is_failure` and it returned 0. */
struct api_status {
    enum api_status_source source;
    int param;
    const int64_t *successes;
    size_t success_count;
    bool null_is_failure;
};

struct api_function {
    const char *name;
    const struct api_type *returns;
    const struct api_param *params;
    size_t param_count;
    /* No prototype is known: the parameters are the argument registers, arg0 and up. */
    bool is_raw;
    enum api_channel channel;
    int detail; /* 1 to 3 */
    struct api_status status;
    /* It neither throws nor switches stacks, so a kernel return probe cannot harm it. */
    bool returns_plainly;
    /* What it points to may be constants that the target has not touched, and is host memory. */
    bool may_page_in;
    /* The prototype goes on past `params`, in ways that vary. */
    bool has_more_params;
    uint32_t roles;                             /* bit N: it has enum api_role N */
    const struct api_formula *slots[API_SLOTS]; /* NULL where the description says nothing */
    const struct api_bench *bench;              /* NULL if no client reproduces it */
};

static inline bool api_function__has_role(const struct api_function *function, enum api_role role)
{
    return function->roles >> role & 1;
}
