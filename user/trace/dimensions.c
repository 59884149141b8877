#include "trace/dimensions.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"

/* By the conventions of BLAS and LAPACK, which the other solver libraries follow. */
static bool is_about_layout(const char *name)
{
    static const char *const prefixes[] = {"ld", "inc", "stride", "offset", "shift"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (!strncasecmp(name, prefixes[i], strlen(prefixes[i])))
            return true;
    return strcasestr(name, "work");
}

uint64_t dimensions__of(const struct api_function *function)
{
    uint64_t dimensions = 0;
    for (size_t i = 0; i < function->param_count; i++) {
        const struct api_param *param = &function->params[i];
        if (param->type->kind == API_INT && !param->is_array && param->direction <= API_IN &&
            !is_about_layout(param->name))
            dimensions |= UINT64_C(1) << i;
    }
    return dimensions;
}
