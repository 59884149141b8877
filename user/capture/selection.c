#include "capture/selection.h"

#include <stdio.h>

#include "base/diag.h"
#include "symbols/demangle.h"

#define MAX_IFUNC_TARGETS 32

struct selecting {
    struct elf_file *elf;
    const struct file_verdict *verdict;
    const struct selection_rules *rules;
    struct selection *selection;
    VEC(struct chosen_function) candidates;
};

/* What every program links in to start and stop. */
static bool is_runtime_glue(const char *symbol)
{
    static const char *const glue[] = {"_start",
                                       "_init",
                                       "_fini",
                                       "frame_dummy",
                                       "call_weak_fn",
                                       "register_tm_clones",
                                       "deregister_tm_clones",
                                       "__do_global_dtors_aux",
                                       "_dl_relocate_static_pie"};
    for (size_t i = 0; i < ARRAY_SIZE(glue); i++)
        if (!strcmp(symbol, glue[i]))
            return true;
    return false;
}

/* Sets the description. False for a function that no option but -f could bring in. */
static bool describe(const struct selecting *state, struct chosen_function *chosen)
{
    const struct file_verdict *verdict = state->verdict;
    vec_each (library, &verdict->libraries) {
        const struct api_function *function = api_library__function(*library, chosen->code.symbol);
        if (function && (!chosen->function || (chosen->function->is_raw && !function->is_raw))) {
            chosen->function = function;
            chosen->library = *library;
        }
    }
    if (chosen->function)
        return true;
    if (!verdict->is_named || is_runtime_glue(chosen->code.symbol))
        return false;
    chosen->function = api_function__unknown();
    return !verdict->libraries.count &&
           (chosen->code.is_exported || elf_file__is_executable(state->elf));
}

static void note_matches(const struct selection_rules *rules, const string_list *globs,
                         const struct chosen_function *chosen)
{
    vec_each (glob, globs)
        if (function_filter__glob_matches(*glob, chosen->name, chosen->code.symbol))
            name_table__put(rules->matched_globs, *glob, (void *)*glob);
}

static void add_ifunc_targets(struct selecting *state, struct chosen_function resolver)
{
    struct elf_function targets[MAX_IFUNC_TARGETS];
    size_t count = sites__ifunc_targets(state->elf, &resolver.code, targets, ARRAY_SIZE(targets));
    if (!count) {
        resolver.sites.refusal = "an IFUNC whose implementations cannot be found";
        vec_push(&state->candidates, resolver);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        struct chosen_function target = resolver;
        target.code = targets[i];
        target.code.is_exported = resolver.code.is_exported;
        target.name = xstrdup(resolver.name);
        vec_push(&state->candidates, target);
    }
    free(resolver.name);
}

static void consider(struct selecting *state, const struct elf_function *code)
{
    const struct function_filter *filter = state->rules->filter;
    struct chosen_function chosen = {.code = *code};
    if (!describe(state, &chosen) && !(chosen.function && filter->only.count))
        return;
    chosen.name = demangle(code->symbol, false);
    note_matches(state->rules, &filter->only, &chosen);
    note_matches(state->rules, &filter->never, &chosen);
    enum filter_verdict verdict =
        function_filter__judge(filter, chosen.name, code->symbol, chosen.function);
    state->selection->left_out += verdict == FILTER_NEEDS_DETAIL;
    if (verdict != FILTER_KEEPS)
        free(chosen.name);
    else if (code->is_ifunc)
        add_ifunc_targets(state, chosen);
    else
        vec_push(&state->candidates, chosen);
}

/* Among aliases, the name that a user would know comes first. */
static int by_offset_then_fame(const void *left, const void *right)
{
    const struct chosen_function *a = left, *b = right;
    const int orders[] = {
        COMPARE(a->code.offset, b->code.offset),
        COMPARE(a->function->is_raw, b->function->is_raw),
        COMPARE(b->code.is_exported, a->code.is_exported),
        COMPARE(strspn(a->name, "_"), strspn(b->name, "_")),
        COMPARE(strlen(a->name), strlen(b->name)),
    };
    for (size_t i = 0; i < ARRAY_SIZE(orders); i++)
        if (orders[i])
            return orders[i];
    return strcmp(a->name, b->name);
}

static enum gt_returns choose_returns(const struct chosen_function *chosen,
                                      const struct selection_rules *rules)
{
    if (rules->returns == RETURNS_NONE)
        return GT_RETURNS_UNSEEN;
    if (rules->returns == RETURNS_AUTO && chosen->library && chosen->function->returns_plainly &&
        (!rules->trusts_only_builtins || api_library__is_builtin(chosen->library)))
        return GT_RETURNS_KERNEL;
    return chosen->sites.returns_refusal ? GT_RETURNS_UNSEEN : GT_RETURNS_RET;
}

static void choose(struct selecting *state, struct chosen_function chosen)
{
    api_plan__compile(&chosen.plan, chosen.function);
    snprintf(chosen.plan.bpf.function, sizeof(chosen.plan.bpf.function), "%s", chosen.name);
    if (!chosen.sites.refusal)
        sites__choose(&chosen.sites, state->elf, &chosen.code, chosen.plan.registers_read);
    if (chosen.sites.refusal) {
        debug(DEBUG_SYMBOLS, "skipping %s: %s", chosen.name, chosen.sites.refusal);
        state->selection->skipped++;
    } else {
        chosen.plan.bpf.returns = choose_returns(&chosen, state->rules);
    }
    vec_push(&state->selection->functions, chosen);
}

static void add_alias(struct chosen_function *chosen, char *alias)
{
    char *old = chosen->aliases;
    if (strcmp(alias, chosen->name) != 0 && (!old || strlen(old) < 1024)) {
        chosen->aliases = xasprintf("%s%s%s", old ? old : "", old ? ", " : "", alias);
        free(old);
    }
    free(alias);
}

int selection__make(struct selection *selection, struct elf_file *elf,
                    const struct file_verdict *verdict, const struct selection_rules *rules,
                    struct error *error)
{
    *selection = (struct selection){0};
    const struct elf_function *functions;
    size_t count;
    int result = elf_file__functions(elf, &functions, &count, error);
    if (result)
        return result;
    struct selecting state = {
        .elf = elf, .verdict = verdict, .rules = rules, .selection = selection};
    for (size_t i = 0; i < count; i++)
        consider(&state, &functions[i]);
    vec_sort(&state.candidates, by_offset_then_fame);
    vec_each (candidate, &state.candidates) {
        if (candidate > state.candidates.items &&
            candidate[-1].code.offset == candidate->code.offset)
            add_alias(&selection->functions.items[selection->functions.count - 1], candidate->name);
        else
            choose(&state, *candidate);
    }
    vec_free(&state.candidates);
    return 0;
}

void selection__free(struct selection *selection)
{
    vec_each (chosen, &selection->functions) {
        free(chosen->name);
        free(chosen->aliases);
        sites__free(&chosen->sites);
    }
    vec_free(&selection->functions);
}

const char *selection_rules__unmatched(const struct selection_rules *rules,
                                       const string_list *globs)
{
    vec_each (glob, globs)
        if (!name_table__get(rules->matched_globs, *glob))
            return *glob;
    return NULL;
}
