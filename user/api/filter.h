/* Which functions the user asked for. It chooses the probes of a live trace, and the calls of a
 * replay. */
#pragma once

#include "api/model.h"
#include "base/alloc.h"

#define API_DEFAULT_DETAIL 2
#define API_MAX_DETAIL 3

struct function_filter {
    string_list only, never; /* globs */
    int detail;              /* 0: the default, which admits queries if their channel is named */
    unsigned channels;       /* bit N is api_channel N; 0 for all */
};

enum filter_verdict {
    FILTER_KEEPS,
    FILTER_EXCLUDES,
    FILTER_NEEDS_DETAIL, /* a higher --detail would keep it */
};

/* Globs are tried on both the name that is shown and the symbol. */
bool function_filter__glob_matches(const char *glob, const char *name, const char *symbol);
/* Whether -x names it. */
bool function_filter__forbids(const struct function_filter *filter, const char *name,
                              const char *symbol);
enum filter_verdict function_filter__judge(const struct function_filter *filter, const char *name,
                                           const char *symbol, const struct api_function *function);
/* Whether -f names it. */
bool function_filter__asks_for(const struct function_filter *filter, const char *name,
                               const char *symbol);
