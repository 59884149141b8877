/* A function while the rules are being applied to it. Private to this folder. */
#pragma once

#include "api/description.h"

struct draft {
    struct description *description;
    struct api_function function;
    const char *stem; /* the prototype's name, which a variant's symbol only contains */
    struct declared_param declared[API_MAX_PARAMS];
    struct api_param params[API_MAX_PARAMS];
    bool has_channel, has_detail, has_page_in;
    unsigned role_line;
    const char *bench_command;
    struct api_bench_option options[2 * API_MAX_PARAMS]; /* without a flag: left out */
    size_t option_count;
    const char *lacks; /* why the last setting did not suit it */
};

/* False if the setting does not suit the function. SETTING_PARAM changes `declared`; the others
 * come after draft__publish_params. */
bool draft__apply(struct draft *draft, const struct setting *setting);
/* Brings `params` in line with `declared`. */
void draft__publish_params(struct draft *draft);

/* bench.c */
bool draft__set_bench(struct draft *draft, const struct setting *setting);
bool draft__set_option(struct draft *draft, const struct setting *setting);
const struct api_bench *draft__finish_bench(struct draft *draft);
