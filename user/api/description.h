/* A parsed description, private to this folder. parse*.c fill it in; resolve.c applies its rules to
 * one prototype at a time. docs/api-files.md gives the format. */
#pragma once

#include "api/lexer.h"
#include "api/model.h"
#include "base/table.h"

#define API_FORMAT_VERSION 1
#define API_MAX_TEXT_BYTES ((size_t)8 << 20)
#define API_MAX_MEMORY_BYTES ((size_t)256 << 20)
#define API_MAX_PATTERN_BYTES 65536
#define API_MAX_SETTINGS 4096
#define API_MAX_STRUCT_BYTES 65536
#define API_MAX_TYPE_DEPTH 8
#define API_MAX_CONSTANTS 4096 /* of one type */
#define API_MAX_FIELDS 256
#define API_MAX_SUCCESSES 16
/* In steps of pattern matching, each a few nanoseconds. */
#define API_MAX_FUNCTION_WORK ((size_t)2 * 1000 * 1000)
#define API_MAX_TOTAL_WORK ((size_t)200 * 1000 * 1000)

struct length {
    bool is_array;
    uint32_t fixed;
    const char *param, *filled;
};

struct declared_param {
    const char *name;
    const struct api_type *type;    /* of the argument itself */
    const struct api_type *pointee; /* NULL unless it points to a known type */
    enum api_direction direction;
    struct length length;
    bool is_byte_count;
    const struct api_formula *condition;
};

struct prototype {
    const char *name;
    const struct api_type *returns;
    const struct declared_param *params;
    size_t param_count;
    bool has_more_params;
    unsigned line;
};

/* A symbol that shares the prototype of another name. */
struct variant {
    const char *pattern;
    const char *function;                   /* NULL: `pattern` is an affix around its name */
    const struct api_type *replaced, *with; /* both may be NULL */
};

enum setting_kind {
    SETTING_PARAM,
    SETTING_CHANNEL,
    SETTING_DETAIL,
    SETTING_STATUS,
    SETTING_NULL_FAILS,
    SETTING_RETURNS_PLAINLY,
    SETTING_PAGE_IN,
    SETTING_ROLE,
    SETTING_SLOT,
    SETTING_BENCH,
    SETTING_OPTION,
};

struct setting {
    enum setting_kind kind;
    unsigned line;
    int value;           /* a channel, detail, status source, yes or no, set of roles, or slot */
    const char *pattern; /* of parameters; for a bench, an affix */
    const char *text;    /* a status parameter, a bench command or an option's flag */
    const struct api_formula *formula; /* not bound yet */
    struct declared_param param;       /* what changes, with the new type as `pointee` */
    bool makes_address;
    const struct api_constant *successes; /* by name, or else by value */
    size_t success_count;
    bool was_applied;
};

struct rule {
    string_list patterns, exceptions;
    VEC(struct setting) settings;
    unsigned line;
};

struct description {
    struct arena arena;
    const char *name;
    const char *usdt_provider;
    bool is_on_request;
    string_list files, signatures, executable_signatures, exports, ignored;
    struct name_table types, constants, definitions, prototypes_by_name;
    VEC(const struct prototype *) prototypes;
    VEC(struct variant) variants;
    VEC(struct rule) rules;
    size_t pattern_bytes, setting_count;
    size_t work;
};

struct parser {
    struct lexer lexer;
    struct description *description;
};

extern const struct api_type api_address_type;

/* parse.c. `text` ends in a NUL at `size`. With `heading_only`, it stops at the first statement
 * that is not about finding the library. The description must be freed even after a failure. */
int description__parse(struct description *description, const char *origin, const char *text,
                       size_t size, bool heading_only, struct error *error);
void description__free(struct description *description);
const char *parser__pattern(struct parser *parser, const char *what);
const char *parser__affix(struct parser *parser);
/* Quoted text that a shell would read as it stands, apart from the characters in `also`. */
const char *parser__shell_text(struct parser *parser, const char *also);

/* parse_types.c. Each statement's parser starts after its keyword. */
void parser__add_c_types(struct parser *parser);
/* A type with its stars. `pointee`, which may be NULL, gets what a pointer points to if known. */
const struct api_type *parser__type(struct parser *parser, const struct api_type **pointee);
void parser__typedef(struct parser *parser);
void parser__handle(struct parser *parser);
void parser__enum(struct parser *parser);
void parser__flags(struct parser *parser);
void parser__struct(struct parser *parser);

/* parse_functions.c */
void parser__function(struct parser *parser);
enum api_direction parser__direction(struct parser *parser);
struct length parser__length(struct parser *parser);
int declared_params__find(const struct declared_param *params, size_t count, const char *name);
/* Whether the parameters that an array's length names exist and are fit for it. */
bool declared_params__fit_length(const struct declared_param *params, size_t count,
                                 const struct length *length);

/* parse_rules.c */
void parser__rule(struct parser *parser);

/* resolve.c. The result lives in the description's arena. */
const struct api_function *description__resolve(struct description *description,
                                                const char *symbol);
/* Applies the rules to every prototype, to find the mistakes that only that shows. */
int description__check(struct description *description, const char *origin, struct error *error);
bool patterns__match(const string_list *patterns, const char *name, size_t *work);
extern const struct api_function api_raw_function;
