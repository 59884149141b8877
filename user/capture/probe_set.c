#include "capture/probe_set.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/units.h"

static uint64_t define_library(struct session *session, struct probe_registry *registry,
                               struct api_library *library)
{
    if (!library)
        return 0;
    for (size_t i = 0; i < registry->libraries.count; i++)
        if (registry->libraries.items[i] == library)
            return i + 1;
    vec_push(&registry->libraries, library);
    size_t size;
    const char *text = api_library__text(library, &size);
    struct buffer record = {0};
    record__begin(&record, RECORD_LIBRARY, clock_ns(CLOCK_MONOTONIC), 0);
    record__add_number(&record, TAG_ID, registry->libraries.count);
    record__add(&record, TAG_TEXT, text, size);
    outbox__post(&session->outbox, &record);
    return registry->libraries.count;
}

static void define_probe(struct session *session, uint32_t probe, uint64_t library,
                         const struct image *image, const struct chosen_function *chosen)
{
    struct buffer record = {0};
    record__begin(&record, RECORD_PROBE, clock_ns(CLOCK_MONOTONIC), 0);
    record__add_number(&record, TAG_ID, probe);
    record__add_number(&record, TAG_LIBRARY, library);
    record__add_text(&record, TAG_FILE, image->name);
    record__add_text(&record, TAG_SYMBOL, chosen->code.symbol);
    record__add_text(&record, TAG_NAME, chosen->name);
    record__add_number(&record, TAG_RETURNS, chosen->plan.bpf.returns);
    record__add_number(&record, TAG_MAY_TAIL_CALL, chosen->sites.may_tail_call);
    record__add_number(&record, TAG_HIDDEN, chosen->is_hidden);
    record__add(&record, TAG_LAYOUT, &chosen->plan.layout, sizeof(chosen->plan.layout));
    outbox__post(&session->outbox, &record);
}

static void add_sites(struct probe_set *set, uint32_t probe, const struct chosen_function *chosen,
                      struct table *ret_sites)
{
    struct probe_site entry = {chosen->sites.entry, probe};
    vec_push(&set->sites[PROGRAM_ENTER], entry);
    if (chosen->plan.needs_page_in)
        vec_push(&set->sites[PROGRAM_PAGE_IN], entry);
    if (chosen->plan.bpf.returns == GT_RETURNS_KERNEL)
        vec_push(&set->sites[PROGRAM_KERNEL_RETURN], entry);
    if (chosen->plan.bpf.returns == GT_RETURNS_RET)
        vec_each (offset, &chosen->sites.returns)
            if (!table__put(ret_sites, *offset, 0, set))
                vec_push(&set->sites[PROGRAM_RET], (struct probe_site){*offset, probe});
    set->functions += !chosen->is_hidden;
}

struct shortfall {
    size_t count;
    const struct chosen_function *example;
};

static void count_shortfall(struct shortfall *shortfall, bool applies,
                            const struct chosen_function *chosen)
{
    if (applies && !shortfall->count++)
        shortfall->example = chosen;
}

static void note_shortfalls(struct session *session, const struct image *image,
                            const struct selection *selection)
{
    struct shortfall skipped = {0}, unseen = {0}, aliased = {0};
    vec_each (chosen, &selection->functions) {
        count_shortfall(&skipped, chosen->sites.refusal, chosen);
        count_shortfall(&aliased, chosen->aliases && !chosen->sites.refusal, chosen);
        count_shortfall(&unseen,
                        chosen->sites.returns_refusal && session->rules.returns != RETURNS_NONE &&
                            chosen->plan.bpf.returns == GT_RETURNS_UNSEEN,
                        chosen);
    }
    if (skipped.count)
        outbox__note(&session->outbox, "skipped", 0,
                     "%s: %zu function%s skipped, such as %s (%s); gputrace list shows all",
                     image->name, skipped.count, plural(skipped.count), skipped.example->name,
                     skipped.example->sites.refusal);
    if (unseen.count)
        outbox__note(
            &session->outbox, "skipped", 0,
            "%s: no durations for %zu function%s, such as %s (%s); gputrace list shows all",
            image->name, unseen.count, plural(unseen.count), unseen.example->name,
            unseen.example->sites.returns_refusal);
    if (aliased.count)
        outbox__note(&session->outbox, "info", 0,
                     "%s: %zu function%s with several names shown under one, such as %s for %.200s",
                     image->name, aliased.count, plural(aliased.count), aliased.example->name,
                     aliased.example->aliases);
}

int probe_set__make(struct probe_set **made, struct session *session,
                    struct probe_registry *registry, struct image *image, bool no_kernel_returns,
                    struct error *error)
{
    /* Set even on failure, so that each process does not try and report again. */
    struct probe_set *set = *made = xcalloc(1, sizeof(*set));
    struct selection_rules rules = session->rules;
    if (no_kernel_returns && rules.returns == RETURNS_AUTO)
        rules.returns = RETURNS_SAFE;
    struct selection selection;
    int result = selection__make(&selection, image->elf, &image->verdict, &rules, error);
    if (result)
        return result;

    struct table ret_sites = {0};
    vec_each (chosen, &selection.functions) {
        if (chosen->sites.refusal)
            continue;
        uint32_t probe = registry->probe_count + 1;
        if (bpf_map_update_elem(programs__map(session->programs, MAP_PLANS), &probe,
                                &chosen->plan.bpf, BPF_ANY)) {
            outbox__note(&session->outbox, "skipped", 0,
                         "%s: no room for more than %u probed functions, so %s and those after it "
                         "are skipped; choose fewer with -f",
                         image->name, registry->probe_count, chosen->name);
            break;
        }
        registry->probe_count = probe;
        define_probe(session, probe, define_library(session, registry, chosen->library), image,
                     chosen);
        add_sites(set, probe, chosen, &ret_sites);
    }
    set->left_out = selection.left_out;
    note_shortfalls(session, image, &selection);
    table__free(&ret_sites, NULL);
    selection__free(&selection);
    return 0;
}

void probe_set__free(struct probe_set *set)
{
    for (int program = 0; set && program < PROBE_PROGRAMS; program++)
        vec_free(&set->sites[program]);
    free(set);
}
