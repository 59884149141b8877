/* What each kind of setting does to a function. */
#include "api/draft.h"

#include <string.h>

#include "api/formula_tree.h"

static bool lacks(struct draft *draft, const char *what)
{
    draft->lacks = what;
    return false;
}

void draft__publish_params(struct draft *draft)
{
    size_t count = draft->function.param_count;
    draft->description->work += count * count;
    for (size_t i = 0; i < count; i++) {
        const struct declared_param *from = &draft->declared[i];
        struct api_param *param = &draft->params[i];
        *param = (struct api_param){.name = from->name,
                                    .type = from->type,
                                    .length_param = API_NO_PARAM,
                                    .filled_param = API_NO_PARAM};
        if (from->direction != API_BY_VALUE &&
            declared_params__fit_length(draft->declared, count, &from->length)) {
            /* Only a struct's own strings are followed. */
            param->type = from->pointee->kind == API_STRING ? &api_address_type : from->pointee;
            param->direction = from->direction;
            param->condition = from->condition;
            param->is_array = from->length.is_array;
            param->fixed_length = from->length.fixed;
            param->length_param = declared_params__find(draft->declared, count, from->length.param);
            param->filled_param =
                declared_params__find(draft->declared, count, from->length.filled);
        }
        param->is_byte_count = from->is_byte_count && param->type->kind == API_INT;
    }
}

static const struct api_formula *bind(struct draft *draft, const struct api_formula *formula,
                                      enum api_slot_shape shape)
{
    static const char *const shapes[] = {
        [API_SHAPE_NUMBER] = "a number or handle there",
        [API_SHAPE_LIST] = "a handle or an array of handles there",
        [API_SHAPE_TEXT] = "a string there",
        [API_SHAPE_FLOAT] = "a float there",
    };
    formula = formula__bind(formula, draft->description, &draft->function, &draft->lacks);
    if (!formula || formula__has_shape(formula, &draft->function, shape))
        return formula;
    draft->lacks = shapes[shape];
    return NULL;
}

static bool is_pointer(const struct api_type *type)
{
    return type->kind == API_ADDRESS || type->kind == API_STRING || type->kind == API_HANDLE;
}

static bool follow_pointer(struct draft *draft, struct declared_param *param,
                           const struct setting *setting)
{
    const struct declared_param *change = &setting->param;
    const struct api_formula *condition = NULL;
    if (!is_pointer(param->type) || (!change->pointee && !param->pointee))
        return lacks(draft, "a pointer to a declared type there");
    if (!declared_params__fit_length(draft->declared, draft->function.param_count, &change->length))
        return lacks(draft, "an integer parameter for that length");
    if (setting->formula) {
        draft__publish_params(draft);
        condition = bind(draft, setting->formula, API_SHAPE_NUMBER);
        if (!condition)
            return false;
    }
    param->direction = change->direction;
    param->length = change->length;
    param->condition = condition;
    if (change->pointee)
        param->pointee = change->pointee;
    return true;
}

/* A new type must not move the argument, so it has the old one's size. */
static bool change_param(struct draft *draft, struct declared_param *param,
                         const struct setting *setting)
{
    const struct declared_param *change = &setting->param;
    const struct api_type *type = setting->makes_address ? &api_address_type : change->pointee;
    if (change->direction != API_BY_VALUE) {
        if (!follow_pointer(draft, param, setting))
            return false;
    } else if (type) {
        if (!api_type__is_integral(type) || !api_type__is_integral(param->type) ||
            type->size != param->type->size)
            return lacks(draft, "an integer or pointer of the same size there");
        param->type = type;
        param->direction = API_BY_VALUE;
        param->length = (struct length){0};
    }
    param->is_byte_count |= change->is_byte_count;
    return true;
}

static bool change_params(struct draft *draft, const struct setting *setting)
{
    bool changed = lacks(draft, setting->pattern);
    for (size_t i = 0; i < draft->function.param_count; i++) {
        struct declared_param *param = &draft->declared[i];
        if (api_glob__matches(setting->pattern, param->name, &draft->description->work)) {
            draft->description->work += draft->function.param_count;
            changed |= change_param(draft, param, setting);
        }
    }
    return changed;
}

static bool find_success(struct draft *draft, const struct api_type *type,
                         const struct api_constant *wanted, int64_t *value)
{
    *value = api_type__extend(type, (uint64_t)wanted->value);
    for (size_t i = 0; wanted->name && i < type->constant_count; i++) {
        draft->description->work += 4;
        if (!strcmp(type->constants[i].name, wanted->name)) {
            *value = type->constants[i].value;
            return true;
        }
    }
    return !wanted->name || lacks(draft, wanted->name);
}

static bool set_status(struct draft *draft, const struct setting *setting)
{
    struct api_function *function = &draft->function;
    struct api_status status = {.source = (enum api_status_source)setting->value,
                                .param = API_NO_PARAM,
                                .success_count = setting->success_count,
                                .null_is_failure = function->status.null_is_failure};
    const struct api_type *type = function->returns;
    if (status.source == API_STATUS_IN_PARAM) {
        status.param = declared_params__find(draft->declared, function->param_count, setting->text);
        if (status.param == API_NO_PARAM)
            return lacks(draft, setting->text);
        const struct api_param *param = &draft->params[status.param];
        if (param->is_array || (param->direction != API_OUT && param->direction != API_INOUT))
            return lacks(draft, "an out parameter there");
        type = param->type;
    }
    if (status.source != API_STATUS_NONE && type->kind != API_INT && type->kind != API_ENUM &&
        type->kind != API_BOOL)
        return lacks(draft, "an integer or enum as its status");
    int64_t successes[API_MAX_SUCCESSES];
    for (size_t i = 0; i < status.success_count; i++)
        if (!find_success(draft, type, &setting->successes[i], &successes[i]))
            return false;
    status.successes = arena__copy(&draft->description->arena, successes,
                                   status.success_count * sizeof(*successes));
    function->status = status;
    return true;
}

static bool set_slot(struct draft *draft, const struct setting *setting)
{
    const struct api_formula *formula = setting->formula;
    if (formula) {
        formula = bind(draft, formula, api_slot__shape((enum api_slot)setting->value));
        if (!formula)
            return false;
    }
    draft->function.slots[setting->value] = formula;
    return true;
}

/* A raw function takes only what holds whatever its prototype is. */
static bool needs_prototype(enum setting_kind kind)
{
    return kind != SETTING_CHANNEL && kind != SETTING_DETAIL && kind != SETTING_RETURNS_PLAINLY;
}

bool draft__apply(struct draft *draft, const struct setting *setting)
{
    struct api_function *function = &draft->function;
    if (function->is_raw && needs_prototype(setting->kind))
        return lacks(draft, "a prototype");
    switch (setting->kind) {
    case SETTING_PARAM:
        return change_params(draft, setting);
    case SETTING_STATUS:
        return set_status(draft, setting);
    case SETTING_SLOT:
        return set_slot(draft, setting);
    case SETTING_BENCH:
        return draft__set_bench(draft, setting);
    case SETTING_OPTION:
        return draft__set_option(draft, setting);
    case SETTING_CHANNEL:
        function->channel = (enum api_channel)setting->value;
        draft->has_channel = true;
        break;
    case SETTING_DETAIL:
        function->detail = setting->value;
        draft->has_detail = true;
        break;
    case SETTING_NULL_FAILS:
        if (!is_pointer(function->returns))
            return lacks(draft, "a pointer or handle as its result");
        function->status.null_is_failure = setting->value;
        break;
    case SETTING_RETURNS_PLAINLY:
        function->returns_plainly = setting->value;
        break;
    case SETTING_PAGE_IN:
        function->may_page_in = setting->value;
        draft->has_page_in = true;
        break;
    case SETTING_ROLE:
        function->roles = (uint32_t)setting->value;
        draft->role_line = setting->line;
        break;
    }
    return true;
}
