/* Turns a symbol into a function: finds its prototype, and applies the rules that name it in the
 * order in which they are written. */
#include <errno.h>
#include <string.h>

#include "abi.h"
#include "api/draft.h"

#define RAW_PARAM(number)                                                               \
    {                                                                                   \
        .name = "arg" #number, .type = &api_address_type, .length_param = API_NO_PARAM, \
        .filled_param = API_NO_PARAM                                                    \
    }
#define WORK_PER_SETTING 20

static const struct api_param raw_params[] = {RAW_PARAM(0), RAW_PARAM(1), RAW_PARAM(2),
                                              RAW_PARAM(3), RAW_PARAM(4), RAW_PARAM(5),
                                              RAW_PARAM(6), RAW_PARAM(7)};

const struct api_function api_raw_function = {
    .name = "",
    .returns = &api_address_type,
    .params = raw_params,
    .param_count = GT_ARGUMENT_REGISTERS,
    .is_raw = true,
    .channel = API_CHANNEL_OTHER,
    .detail = 2,
    .status = {.param = API_NO_PARAM},
};

static const struct {
    enum api_role role;
    enum api_channel channel;
} role_channels[] = {
    {API_ROLE_SOLVE, API_CHANNEL_SOLVER},     {API_ROLE_COLLECTIVE, API_CHANNEL_COMM},
    {API_ROLE_LAUNCH, API_CHANNEL_LAUNCH},    {API_ROLE_SUBMIT, API_CHANNEL_LAUNCH},
    {API_ROLE_COPY, API_CHANNEL_COPY},        {API_ROLE_FILL, API_CHANNEL_COPY},
    {API_ROLE_ALLOC, API_CHANNEL_MEMORY},     {API_ROLE_FREE, API_CHANNEL_MEMORY},
    {API_ROLE_SYNC, API_CHANNEL_SYNC},        {API_ROLE_MARKER, API_CHANNEL_SYNC},
    {API_ROLE_MARK, API_CHANNEL_MARKER},      {API_ROLE_RANGE_BEGIN, API_CHANNEL_MARKER},
    {API_ROLE_RANGE_END, API_CHANNEL_MARKER}, {API_ROLE_RANGE, API_CHANNEL_MARKER},
};

/* Where description__check collects what went wrong. */
struct findings {
    struct table first_misses; /* by setting: a `struct miss` */
    unsigned line;
    struct error cause;
};

struct miss {
    const char *function, *lacks;
};

bool patterns__match(const string_list *patterns, const char *name, size_t *work)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (api_glob__matches(patterns->items[i], name, work))
            return true;
    return false;
}

static bool names(struct draft *draft, const string_list *patterns)
{
    size_t *work = &draft->description->work;
    return patterns__match(patterns, draft->stem, work) ||
           (draft->stem != draft->function.name &&
            patterns__match(patterns, draft->function.name, work));
}

static void note(struct findings *findings, struct draft *draft, struct setting *setting,
                 bool applied)
{
    setting->was_applied |= applied;
    if (setting->was_applied || table__get(&findings->first_misses, (uintptr_t)setting, 0))
        return;
    struct miss miss = {draft->function.name, draft->lacks};
    table__put(&findings->first_misses, (uintptr_t)setting, 0, xmemdup(&miss, sizeof(miss)));
}

/* Parameters settle first, since the other settings refer to them. False past the work limit. */
static bool apply_rules(struct draft *draft, struct findings *findings)
{
    struct description *description = draft->description;
    size_t limit = description->work + API_MAX_FUNCTION_WORK;
    VEC(struct rule *) rules = {0};
    vec_each (rule, &description->rules)
        if (description->work <= limit && names(draft, &rule->patterns) &&
            !names(draft, &rule->exceptions))
            vec_push(&rules, rule);
    for (int pass = 0; pass < 2; pass++) {
        vec_each (rule, &rules) {
            vec_each (setting, &(*rule)->settings) {
                if ((setting->kind == SETTING_PARAM) != (pass == 0) || description->work > limit)
                    continue;
                description->work += WORK_PER_SETTING;
                bool applied = draft__apply(draft, setting);
                if (findings)
                    note(findings, draft, setting, applied);
            }
        }
        if (pass == 0 && !draft->function.is_raw)
            draft__publish_params(draft);
    }
    vec_free(&rules);
    return description->work <= limit && description->arena.total_bytes <= API_MAX_MEMORY_BYTES;
}

static void check_roles(struct draft *draft, struct findings *findings)
{
    struct api_function *function = &draft->function;
    for (enum api_role role = 0; role < API_ROLES; role++) {
        if (!api_function__has_role(function, role))
            continue;
        enum api_slot missing = api_role__missing_slot(role, function);
        if (missing == API_SLOTS)
            continue;
        function->roles &= ~(1U << role);
        if (findings && !findings->line) {
            findings->line = draft->role_line;
            error__format(&findings->cause, "the role %s of %s needs a slot; add '%s = ...'",
                          api_role__name(role), function->name, api_slot__name(missing));
        }
    }
    if (!function->roles)
        memset(function->slots, 0, sizeof(function->slots));
}

static void fill_defaults(struct draft *draft)
{
    struct api_function *function = &draft->function;
    for (size_t i = 0; !draft->has_channel && i < ARRAY_SIZE(role_channels); i++) {
        if (api_function__has_role(function, role_channels[i].role)) {
            function->channel = role_channels[i].channel;
            break;
        }
    }
    enum api_channel channel = function->channel;
    if (!draft->has_detail && channel != API_CHANNEL_SETUP && channel != API_CHANNEL_OTHER)
        function->detail = channel == API_CHANNEL_QUERY ? 3 : 1;
    if (draft->has_page_in)
        return;
    function->may_page_in = channel == API_CHANNEL_SETUP || channel == API_CHANNEL_MEMORY;
    for (size_t i = 0; i < function->param_count; i++)
        function->may_page_in |= function->params[i].type->kind == API_STRING;
}

static const struct api_type *vary(const struct api_type *type, const struct variant *variant)
{
    return variant && type && type == variant->replaced ? variant->with : type;
}

static void start_draft(struct draft *draft, const struct prototype *prototype,
                        const struct variant *variant)
{
    struct api_function *function = &draft->function;
    if (variant)
        draft->stem = prototype->name;
    function->is_raw = false;
    function->returns = vary(prototype->returns, variant);
    function->params = draft->params;
    function->param_count = prototype->param_count;
    function->has_more_params = prototype->has_more_params;
    for (size_t i = 0; i < prototype->param_count; i++) {
        draft->declared[i] = prototype->params[i];
        draft->declared[i].type = vary(prototype->params[i].type, variant);
        draft->declared[i].pointee = vary(prototype->params[i].pointee, variant);
    }
}

/* NULL past the limits. */
static const struct api_function *build(struct description *description, const char *symbol,
                                        const struct prototype *prototype,
                                        const struct variant *variant, struct findings *findings)
{
    struct arena *arena = &description->arena;
    struct draft draft = {.description = description, .function = api_raw_function};
    struct api_function *function = &draft.function;
    function->name = draft.stem = arena__text(arena, symbol, strlen(symbol));
    if (prototype)
        start_draft(&draft, prototype, variant);
    if (!apply_rules(&draft, findings))
        return NULL;
    check_roles(&draft, findings);
    fill_defaults(&draft);
    function->bench = draft__finish_bench(&draft);
    if (prototype)
        function->params =
            arena__copy(arena, draft.params, function->param_count * sizeof(*draft.params));
    return arena__copy(arena, function, sizeof(*function));
}

static const struct prototype *find_variant(struct description *description, const char *symbol,
                                            const struct variant **found)
{
    vec_each (variant, &description->variants) {
        char stem[API_MAX_NAME + 1];
        if (variant->function ? !api_glob__matches(variant->pattern, symbol, &description->work)
                              : !api_affix__strip(variant->pattern, symbol, stem))
            continue;
        const struct prototype *prototype = name_table__get(
            &description->prototypes_by_name, variant->function ? variant->function : stem);
        if (prototype) {
            *found = variant;
            return prototype;
        }
    }
    return NULL;
}

const struct api_function *description__resolve(struct description *description, const char *symbol)
{
    if (patterns__match(&description->ignored, symbol, &description->work))
        return NULL;
    const struct variant *variant = NULL;
    const struct prototype *prototype = name_table__get(&description->prototypes_by_name, symbol);
    if (!prototype)
        prototype = find_variant(description, symbol, &variant);
    if (!prototype && !patterns__match(&description->exports, symbol, &description->work))
        return NULL;
    const struct api_function *function = build(description, symbol, prototype, variant, NULL);
    return function ? function : &api_raw_function;
}

static void check_prototypes(struct description *description, struct findings *findings)
{
    vec_each (each, &description->prototypes) {
        const struct prototype *prototype = *each;
        if (!build(description, prototype->name, prototype, NULL, findings) ||
            description->work > API_MAX_TOTAL_WORK) {
            findings->line = prototype->line;
            error__format(&findings->cause,
                          "applying the rules to %s is past the limit of work; use fewer or "
                          "simpler patterns and formulas",
                          prototype->name);
        }
        if (findings->line)
            return;
    }
}

/* A pattern may be meant for variants or for functions without a prototype, so only a plain name is
 * known to be a mistake. */
static void check_rule(struct description *description, struct rule *rule,
                       struct findings *findings)
{
    vec_each (pattern, &rule->patterns) {
        if (description->work > API_MAX_TOTAL_WORK) {
            findings->line = rule->line;
            error__format(&findings->cause, "the rules are past the limit of work; use fewer");
            return;
        }
        description->work += description->variants.count * WORK_PER_SETTING;
        if (api_glob__is_literal(*pattern) && !description__resolve(description, *pattern)) {
            findings->line = rule->line;
            error__format(&findings->cause,
                          "no function is named %.200s; declare it, or add it to 'exports'",
                          *pattern);
            return;
        }
    }
    vec_each (setting, &rule->settings) {
        const struct miss *miss = table__get(&findings->first_misses, (uintptr_t)setting, 0);
        if (miss && !setting->was_applied) {
            findings->line = setting->line;
            error__format(&findings->cause,
                          "this setting suits none of its rule's functions: %s lacks %.200s",
                          miss->function, miss->lacks);
            return;
        }
    }
}

int description__check(struct description *description, const char *origin, struct error *error)
{
    struct findings findings = {0};
    check_prototypes(description, &findings);
    vec_each (rule, &description->rules)
        if (!findings.line)
            check_rule(description, rule, &findings);
    table__free(&findings.first_misses, free);
    if (findings.line)
        return error__set(error, -EINVAL, "%s:%u: %s", origin, findings.line, findings.cause.text);
    return 0;
}
