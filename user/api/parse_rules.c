/* Parses rules: `for PATTERN... [except PATTERN...] { SETTING; ... }`. */
#include <string.h>

#include "api/description.h"
#include "api/formula_tree.h"
#include "base/buffer.h"

static void parse_yes_or_no(struct parser *parser, struct setting *setting)
{
    setting->value = lexer__accept(&parser->lexer, "yes");
    if (!setting->value && !lexer__accept(&parser->lexer, "no"))
        lexer__expected(&parser->lexer, "yes or no");
}

/* Takes one of `count` names and returns its number. The message for any other lists them. */
static int parse_choice(struct lexer *lexer, const char *what, const char *(*name)(int), int count)
{
    for (int i = 0; i < count; i++)
        if (lexer__accept(lexer, name(i)))
            return i;
    struct buffer choices = {0};
    for (int i = 0; i < count; i++)
        buffer__printf(&choices, "%s%s%s", i ? "" : what, i ? ", " : " (", name(i));
    buffer__char(&choices, ')');
    lexer__expected(lexer, buffer__string(&choices));
    buffer__free(&choices);
    return 0;
}

static const char *channel_name(int channel)
{
    return api_channel__name((enum api_channel)channel);
}

static const char *role_name(int role)
{
    return api_role__name((enum api_role)role);
}

static const char *slot_name(int slot)
{
    return api_slot__name((enum api_slot)slot);
}

static void parse_channel(struct parser *parser, struct setting *setting)
{
    setting->value = parse_choice(&parser->lexer, "a channel", channel_name, API_CHANNELS);
}

static void parse_detail(struct parser *parser, struct setting *setting)
{
    int64_t detail = lexer__number(&parser->lexer, "1, 2 or 3");
    if (detail < 1 || detail > 3)
        lexer__fail(&parser->lexer, "the detail must be 1, 2 or 3");
    setting->value = (int)detail;
}

static void parse_role(struct parser *parser, struct setting *setting)
{
    if (lexer__accept(&parser->lexer, "none"))
        return;
    do
        setting->value |= 1 << parse_choice(&parser->lexer, "a role", role_name, API_ROLES);
    while (lexer__at_word(&parser->lexer));
}

static void parse_status(struct parser *parser, struct setting *setting)
{
    struct lexer *lexer = &parser->lexer;
    if (lexer__accept(lexer, "none"))
        return;
    setting->text = lexer__name(lexer, "return, a parameter or none");
    setting->value = strcmp(setting->text, "return") ? API_STATUS_IN_PARAM : API_STATUS_RETURNED;
    lexer__expect(lexer, "ok");
    struct api_constant *successes =
        arena__alloc(lexer->arena, API_MAX_SUCCESSES * sizeof(*successes));
    setting->successes = successes;
    do {
        struct api_constant *success = &successes[setting->success_count++];
        if (lexer__at_word(lexer))
            success->name = lexer__name(lexer, "a constant");
        else
            success->value = lexer__number(lexer, "a value that means success");
    } while (!lexer__at_statement_end(lexer) && setting->success_count < API_MAX_SUCCESSES);
}

static void parse_param(struct parser *parser, struct setting *setting)
{
    struct lexer *lexer = &parser->lexer;
    struct declared_param *param = &setting->param;
    setting->pattern = parser__pattern(parser, "a parameter's name or pattern");
    setting->makes_address = lexer__accept(lexer, "address");
    if (setting->makes_address)
        return;
    param->direction = parser__direction(parser);
    param->is_byte_count = lexer__accept(lexer, "bytes");
    if (lexer__accept(lexer, "as"))
        param->pointee = parser__type(parser, NULL);
    if (param->pointee && param->pointee->kind == API_VOID)
        lexer__fail(lexer, "a parameter cannot be void");
    if (param->direction != API_BY_VALUE) {
        param->length = parser__length(parser);
        if (lexer__accept(lexer, "if"))
            setting->formula = parser__formula(parser);
    } else if (!param->pointee && !param->is_byte_count) {
        lexer__expected(lexer, "in, out, inout, address, bytes or 'as TYPE'");
    }
}

static void parse_bench(struct parser *parser, struct setting *setting)
{
    if (lexer__accept(&parser->lexer, "none"))
        return;
    setting->text = parser__shell_text(parser, " *");
    if (strchr(setting->text, '*') != strrchr(setting->text, '*'))
        lexer__fail(&parser->lexer, "a bench command may hold only one *");
    setting->pattern = lexer__at_statement_end(&parser->lexer) ? "*" : parser__affix(parser);
}

static void parse_option(struct parser *parser, struct setting *setting)
{
    setting->formula = parser__formula(parser);
    if (!lexer__accept(&parser->lexer, "none"))
        setting->text = parser__shell_text(parser, "");
}

static const struct {
    const char *keyword;
    enum setting_kind kind;
    void (*parse)(struct parser *parser, struct setting *setting);
} keywords[] = {
    {"param", SETTING_PARAM, parse_param},
    {"channel", SETTING_CHANNEL, parse_channel},
    {"detail", SETTING_DETAIL, parse_detail},
    {"status", SETTING_STATUS, parse_status},
    {"null_fails", SETTING_NULL_FAILS, parse_yes_or_no},
    {"returns_plainly", SETTING_RETURNS_PLAINLY, parse_yes_or_no},
    {"page_in", SETTING_PAGE_IN, parse_yes_or_no},
    {"role", SETTING_ROLE, parse_role},
    {"bench", SETTING_BENCH, parse_bench},
    {"option", SETTING_OPTION, parse_option},
};

static struct setting parse_setting(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct setting setting = {.kind = SETTING_SLOT, .line = lexer->line};
    for (size_t i = 0; i < ARRAY_SIZE(keywords); i++) {
        if (lexer__accept(lexer, keywords[i].keyword)) {
            setting.kind = keywords[i].kind;
            keywords[i].parse(parser, &setting);
            return setting;
        }
    }
    setting.value =
        parse_choice(lexer, "a setting such as channel, detail, status, param or role, or a slot",
                     slot_name, API_SLOTS);
    lexer__expect(lexer, "=");
    if (!lexer__accept(lexer, "none"))
        setting.formula = parser__formula(parser);
    return setting;
}

static void parse_targets(struct parser *parser, struct rule *rule)
{
    struct lexer *lexer = &parser->lexer;
    string_list *list = &rule->patterns;
    lexer->brackets++;
    do {
        if (list->count && lexer__accept(lexer, "except"))
            list = &rule->exceptions;
        vec_push(list, parser__pattern(parser, list->count ? "'{'" : "a function or pattern"));
    } while (!lexer->failed && !lexer__accept(lexer, "{"));
    lexer->brackets--;
}

void parser__rule(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct rule rule = {.line = lexer->line};
    parse_targets(parser, &rule);
    while (lexer__next_statement(lexer) && lexer__peek(lexer) != '}') {
        vec_push(&rule.settings, parse_setting(parser));
        if (!lexer__at_statement_end(lexer))
            lexer__expected(lexer, "the end of the setting");
        if (++parser->description->setting_count > API_MAX_SETTINGS)
            lexer__fail(lexer, "the rules are past the limit of %d settings", API_MAX_SETTINGS);
    }
    if (!lexer__accept(lexer, "}")) {
        lexer->line = rule.line;
        lexer__fail(lexer, "this rule has no closing }");
    }
    vec_push(&parser->description->rules, rule);
}
