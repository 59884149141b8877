/* Every built-in description passes the checks that a user's file gets, as a recording needs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "api/catalog.h"
#include "api/plan.h"

static void assert_same_function(struct api_library *a, struct api_library *b, const char *symbol)
{
    const struct api_function *one = api_library__function(a, symbol);
    const struct api_function *other = api_library__function(b, symbol);
    struct api_plan plans[2];
    assert_false(one->is_raw);
    assert_int_equal(one->roles, other->roles);
    api_plan__compile(&plans[0], one);
    api_plan__compile(&plans[1], other);
    assert_memory_equal(&plans[0], &plans[1], sizeof(plans[0]));
}

static void a_library_is_made_again_from_its_text(void **state)
{
    (void)state;
    struct api_catalog *builtins = api_catalog__new(), *copies = api_catalog__new();
    api_catalog__add_builtins(builtins);
    for (size_t i = 0; i < api_catalog__count(builtins); i++) {
        struct api_library *library = api_catalog__library(builtins, i), *copy = NULL;
        struct error error;
        size_t size;
        const char *text = api_library__text(library, &size), *symbol;
        if (api_catalog__add_text(copies, api_library__name(library), text, size, &copy, &error))
            fail_msg("%s", error.text);
        assert_string_equal(api_library__name(copy), api_library__name(library));
        for (size_t n = 0; (symbol = api_library__declared_symbol(library, n)); n++)
            assert_same_function(library, copy, symbol);
    }
    api_catalog__free(builtins);
    api_catalog__free(copies);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_library_is_made_again_from_its_text)};
    return cmocka_run_group_tests_name("api_builtins", tests, NULL, NULL);
}
