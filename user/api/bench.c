/* Works out the command line of a vendor's bench client for one function. */
#include <string.h>

#include "api/draft.h"
#include "api/formula_tree.h"
#include "base/buffer.h"

static const char *keep(struct draft *draft, struct buffer *text)
{
    const char *kept = arena__text(&draft->description->arena, text->bytes, text->size);
    draft->description->work += text->size;
    buffer__free(text);
    return kept;
}

bool draft__set_bench(struct draft *draft, const struct setting *setting)
{
    char stem[API_MAX_NAME + 1];
    if (!setting->text) {
        draft->bench_command = NULL;
        return true;
    }
    draft->lacks = "a name of that form";
    if (!api_affix__strip(setting->pattern, draft->stem, stem))
        return false;
    const char *star = strchrnul(setting->text, '*');
    struct buffer command = {0};
    buffer__add(&command, setting->text, (size_t)(star - setting->text));
    if (*star)
        buffer__printf(&command, "%s%s", stem, star + 1);
    draft->bench_command = keep(draft, &command);
    return true;
}

static struct api_bench_option *find_option(struct draft *draft, int param, uint32_t offset)
{
    for (size_t i = 0; i < draft->option_count; i++)
        if (draft->options[i].value.param == param && draft->options[i].value.offset == offset)
            return &draft->options[i];
    return NULL;
}

static bool is_number(const struct api_type *type)
{
    return type->kind == API_INT || type->kind == API_ENUM || type->kind == API_BOOL ||
           type->kind == API_CHAR || type->kind == API_FLOAT;
}

bool draft__set_option(struct draft *draft, const struct setting *setting)
{
    const struct api_formula *formula =
        formula__bind(setting->formula, draft->description, &draft->function, &draft->lacks);
    if (!formula)
        return false;
    const struct api_reference *value = api_formula__reference(formula);
    draft->lacks = "a parameter or member that is a number there";
    if (!value || value->param < 0 || value->is_whole_array || !is_number(value->type))
        return false;
    struct api_bench_option *option = find_option(draft, value->param, value->offset);
    if (!option && draft->option_count == API_MAX_PARAMS)
        return false;
    if (!option)
        option = &draft->options[draft->option_count++];
    *option = (struct api_bench_option){setting->text, *value};
    return true;
}

static void add_default_options(struct draft *draft)
{
    for (int i = 0; i < (int)draft->function.param_count; i++) {
        const struct api_param *param = &draft->params[i];
        if (param->direction != API_BY_VALUE || !is_number(param->type) || find_option(draft, i, 0))
            continue;
        struct buffer flag = {0};
        buffer__printf(&flag, "%s%s", param->name[1] ? "--" : "-", param->name);
        draft->options[draft->option_count++] =
            (struct api_bench_option){keep(draft, &flag), {i, 0, param->type, false}};
    }
}

static int compare_options(const void *left, const void *right)
{
    const struct api_bench_option *a = left, *b = right;
    return a->value.param != b->value.param ? COMPARE(a->value.param, b->value.param)
                                            : COMPARE(a->value.offset, b->value.offset);
}

const struct api_bench *draft__finish_bench(struct draft *draft)
{
    if (!draft->bench_command)
        return NULL;
    add_default_options(draft);
    size_t count = 0;
    for (size_t i = 0; i < draft->option_count; i++)
        if (draft->options[i].flag)
            draft->options[count++] = draft->options[i];
    qsort(draft->options, count, sizeof(*draft->options), compare_options);
    struct arena *arena = &draft->description->arena;
    struct api_bench bench = {draft->bench_command,
                              arena__copy(arena, draft->options, count * sizeof(*draft->options)),
                              count};
    return arena__copy(arena, &bench, sizeof(bench));
}
