#include "symbols/charm_name.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/alloc.h"

static bool skip(const char **text, const char *prefix)
{
    bool matches = !strncmp(*text, prefix, strlen(prefix));
    *text += matches ? strlen(prefix) : 0;
    return matches;
}

/* After the last underscore comes "void", "marshallN" or the type of the message. */
static bool names_parameters(const char *suffix)
{
    return skip(&suffix, "void") || skip(&suffix, "marshall") || isupper((unsigned char)*suffix) ||
           strstr(suffix, "Msg");
}

char *charm_name(const char *wrapper)
{
    static const char index[] = "CkIndex_", call[] = "::_call";
    const char *chare = strstr(wrapper, index), *chare_end = chare ? strstr(chare, call) : NULL;
    if (!chare_end)
        return xstrdup(wrapper);
    const char *method = chare_end + strlen(call);
    bool is_threaded = skip(&method, "thr");
    skip(&method, "_");
    skip(&method, "redn_wrapper_");
    size_t length = strcspn(method, "<");
    const char *template = method + length, *last = memrchr(method, '_', length);
    if (last && last > method && names_parameters(last + 1))
        length = (size_t)(last - method);
    const char *name = chare + strlen(index);
    return xasprintf("%.*s%.*s::%.*s%s%s", (int)(chare - wrapper), wrapper, (int)(chare_end - name),
                     name, (int)length, method, template, is_threaded ? " [threaded]" : "");
}
