#include "trace/probes.h"

#include <errno.h>
#include <limits.h>

#define MAX_LIBRARIES 256
#define MAX_DESCRIPTION_BYTES ((size_t)64 << 20)
#define MAX_PROBES 65536
#define MAX_NAME_BYTES 4096

int probes__add_library(struct probes *probes, const struct gt_header *record, struct error *error)
{
    size_t size;
    const char *text = record__field(record, TAG_TEXT, 0, &size);
    probes->description_bytes += size;
    if (probes->libraries.count >= MAX_LIBRARIES ||
        probes->description_bytes > MAX_DESCRIPTION_BYTES)
        return error__set(error, -EBADMSG, "it has over %d descriptions or %zu MiB of them",
                          MAX_LIBRARIES, MAX_DESCRIPTION_BYTES >> 20);
    if (!probes->catalog)
        probes->catalog = api_catalog__new();
    struct api_library *library;
    int result = api_catalog__add_text(probes->catalog, "a description", text ? text : "", size,
                                       &library, error);
    if (!result)
        table__put(&probes->libraries, record__number(record, TAG_ID, 0), 0, library);
    return result;
}

static bool index_reads(struct probe *probe)
{
    const struct api_layout *layout = &probe->layout;
    if (layout->word_count > GT_MAX_WORDS || layout->entry_read_count > GT_MAX_ENTRY_READS ||
        layout->exit_read_count > GT_MAX_EXIT_READS || layout->param_count > API_MAX_PARAMS)
        return false;
    memset(probe->entry_read_of, NO_READ, sizeof(probe->entry_read_of));
    memset(probe->exit_read_of, NO_READ, sizeof(probe->exit_read_of));
    for (uint8_t i = 0; i < layout->entry_read_count; i++) {
        if (layout->entry_reads[i].param >= layout->param_count)
            return false;
        if (!layout->entry_reads[i].is_member)
            probe->entry_read_of[layout->entry_reads[i].param] = i;
    }
    for (uint8_t i = 0; i < layout->exit_read_count; i++) {
        if (layout->exit_reads[i].param >= layout->param_count)
            return false;
        probe->exit_read_of[layout->exit_reads[i].param] = i;
    }
    return true;
}

/* A raw function has as many parameters as the recording's architecture has argument registers. */
static bool fit_function(struct probe *probe, const struct api_function *described)
{
    static const char *const names[] = {"arg0", "arg1", "arg2", "arg3",
                                        "arg4", "arg5", "arg6", "arg7"};
    size_t count = probe->layout.param_count;
    if (!described ||
        (described->is_raw ? count > ARRAY_SIZE(names) : count != described->param_count))
        return false;
    probe->function = described;
    if (count == described->param_count)
        return true;
    struct api_function *function = xmalloc(sizeof(*function) + count * sizeof(struct api_param));
    struct api_param *params = (void *)(function + 1);
    *function = *described;
    function->params = params;
    function->param_count = count;
    for (size_t i = 0; i < count; i++) {
        params[i] = api_function__unknown()->params[0];
        params[i].name = names[i];
    }
    probe->function = probe->own_function = function;
    return true;
}

int probes__add(struct probes *probes, const struct gt_header *record, struct error *error)
{
    const char *symbol = record__text(record, TAG_SYMBOL);
    uint64_t library_id = record__number(record, TAG_LIBRARY, 0);
    struct api_library *library = table__get(&probes->libraries, library_id, 0);
    struct probe probe = {.returns = (enum gt_returns)record__number(record, TAG_RETURNS, 0),
                          .may_tail_call = record__number(record, TAG_MAY_TAIL_CALL, 0),
                          .is_leaf = record__number(record, TAG_IS_LEAF, 0)};
    size_t size;
    const void *layout = record__field(record, TAG_LAYOUT, 0, &size);
    if (size == sizeof(probe.layout))
        memcpy(&probe.layout, layout, size);
    if (size != sizeof(probe.layout) || probes->by_id.count == MAX_PROBES ||
        record__number(record, TAG_ID, 0) != probes->by_id.count + 1 || (library_id && !library) ||
        !index_reads(&probe) ||
        !fit_function(&probe,
                      library ? api_library__function(library, symbol) : api_function__unknown()))
        return error__set(error, -EBADMSG, "probe %zu is malformed", probes->by_id.count + 1);

    probe.symbol = xstrndup(symbol, MAX_NAME_BYTES);
    probe.name = xstrndup(record__text(record, TAG_NAME), MAX_NAME_BYTES);
    probe.file = xstrndup(record__text(record, TAG_FILE), NAME_MAX);
    probe.is_support = record__number(record, TAG_HIDDEN, 0);
    probe.is_hidden = probe.is_support ||
                      (probes->filter && function_filter__judge(probes->filter, probe.name, symbol,
                                                                probe.function) != FILTER_KEEPS);
    vec_push(&probes->by_id, xmemdup(&probe, sizeof(probe)));
    return 0;
}

void probes__free(struct probes *probes)
{
    vec_each (each, &probes->by_id) {
        free((*each)->name);
        free((*each)->symbol);
        free((*each)->file);
        free((*each)->own_function);
        free(*each);
    }
    vec_free(&probes->by_id);
    table__free(&probes->libraries, NULL);
    if (probes->catalog)
        api_catalog__free(probes->catalog);
}
