/* The containers, escaping and units, against plain models and published tables. */
#include "unit.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/histogram.h"
#include "base/table.h"
#include "base/units.h"

static void test_a_table_agrees_with_an_array(void **state)
{
    (void)state;
    enum {
        KEYS = 300
    };
    void *model[KEYS] = {0};
    struct table table = {0};
    uint64_t seed = 1;
    for (uintptr_t step = 1; step < 100000; step++) {
        uint64_t key = random_below(&seed, KEYS), other = random_below(&seed, KEYS);
        void *value = random_below(&seed, 2) ? (void *)step : NULL;
        assert_ptr_equal(value ? table__put(&table, key / 7, key % 7, value)
                               : table__remove(&table, key / 7, key % 7),
                         model[key]);
        model[key] = value;
        assert_ptr_equal(table__get(&table, other / 7, other % 7), model[other]);
    }
    table_each (slot, &table)
        assert_ptr_equal(slot->value, model[slot->a * 7 + slot->b]);
    table__free(&table, NULL);
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void test_percentiles_are_within_their_stated_error(void **state)
{
    (void)state;
    static uint64_t values[1000];
    static struct histogram histogram;
    uint64_t seed = 2;
    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        values[i] = random_below(&seed, UINT64_MAX) >> random_below(&seed, 40);
        histogram__add(&histogram, values[i]);
    }
    qsort(values, ARRAY_SIZE(values), sizeof(*values), compare_numbers);
    for (unsigned percent = 1; percent <= 100; percent++) {
        uint64_t truth = values[10 * percent - 1], error = truth * 16 / 1000;
        assert_in_range(histogram__percentile(&histogram, percent), truth - error, truth + error);
    }
}

/* The malformed sequences are those that RFC 3629 rules out. */
static void test_text_stays_text(void **state)
{
    (void)state;
    static const struct {
        const char *text, *terminal, *json;
    } cases[] = {
        {"a\"b\\c", "a\"b\\c", "\"a\\\"b\\\\c\""},
        {"\33[2J\n", "\\x1b[2J\\n", "\"\\u001b[2J\\n\""},
        {"\xc3\xa9\xf0\x9f\x98\x80", "\xc3\xa9\xf0\x9f\x98\x80", "\"\xc3\xa9\xf0\x9f\x98\x80\""},
        {"\xc2\x9b", "\\u009b", "\"\\u009b\""},
        {"\xc0\xaf", "\\xc0\\xaf", "\"\\\\xc0\\\\xaf\""},
        {"\xed\xa0\x80", "\\xed\\xa0\\x80", "\"\\\\xed\\\\xa0\\\\x80\""},
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80", "\"\\\\xf4\\\\x90\\\\x80\\\\x80\""},
        {"\xe2\x82", "\\xe2\\x82", "\"\\\\xe2\\\\x82\""},
    };
    struct buffer out = {0};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        out.size = 0;
        escape__terminal(&out, cases[i].text, strlen(cases[i].text));
        assert_string_equal(buffer__string(&out), cases[i].terminal);
        out.size = 0;
        escape__json(&out, cases[i].text, strlen(cases[i].text));
        assert_string_equal(buffer__string(&out), cases[i].json);
    }
    buffer__free(&out);
}

/* Plain text is passed over a word at a time. */
static void test_a_byte_is_escaped_alike_wherever_it_lies(void **state)
{
    (void)state;
    struct buffer out = {0}, alone = {0};
    for (int byte = 0; byte < 256; byte++) {
        alone.size = 0;
        escape__json(&alone, &(char){(char)byte}, 1);
        for (int at = 0; at < 20; at++) {
            char text[] = " !#[]~ !#[]~ !#[]~ !", expected[64];
            text[at] = (char)byte;
            snprintf(expected, sizeof(expected), "\"%.*s%.*s%s\"", at, text, (int)alone.size - 2,
                     alone.bytes + 1, text + at + 1);
            out.size = 0;
            escape__json(&out, text, sizeof(text) - 1);
            assert_string_equal(buffer__string(&out), expected);
        }
    }
    buffer__free(&out);
    buffer__free(&alone);
}

static void check_decimal(uint64_t number)
{
    char expected[32];
    snprintf(expected, sizeof(expected), "%" PRIu64, number);
    struct buffer out = {0};
    buffer__unsigned(&out, number);
    assert_string_equal(buffer__string(&out), expected);
    assert_string_equal(units__plain(number).text, expected);
    buffer__free(&out);
}

static void test_numbers_are_spelt_as_by_printf(void **state)
{
    (void)state;
    for (uint64_t bit = 0, power = 1; bit < 64; bit++, power *= 10) {
        for (uint64_t less = 0; less < 2; less++) {
            check_decimal(power - less);
            check_decimal((UINT64_C(1) << bit) - less);
        }
    }
    check_decimal(UINT64_MAX);
    for (uint64_t ns = 1000; ns < 999500; ns += ns < 200000 ? 1 : 50) {
        char expected[32];
        snprintf(expected, sizeof(expected), "%.*fus", (ns < 9995) + (ns < 99950),
                 (double)ns / 1000);
        assert_string_equal(units__time(ns).text, expected);
    }
    assert_string_equal(units__time(UINT64_MAX).text, "18446744074s");
    assert_string_equal(units__size(UINT64_MAX).text, "16.0 EiB");
}

static void test_units(void **state)
{
    (void)state;
    uint64_t value;
    assert_true(units__parse_time("1.5ms", &value) && value == 1500000);
    assert_true(units__parse_time("2", &value) && value == 2000000000);
    assert_true(units__parse_size("64MiB", &value) && value == 67108864);
    static const char *const bad[] = {"", "ms", "-1s", "1e3", "1.2.3s", "5 years", "99999999999h"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_false(units__parse_time(bad[i], &value));
    assert_string_equal(units__time(999).text, "999ns");
    assert_string_equal(units__time(88000).text, "88.0us");
    assert_string_equal(units__time(999999).text, "1.00ms");
    assert_string_equal(units__size(16384).text, "16 KiB");
    assert_string_equal(units__grouped(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_table_agrees_with_an_array),
        cmocka_unit_test(test_percentiles_are_within_their_stated_error),
        cmocka_unit_test(test_text_stays_text),
        cmocka_unit_test(test_a_byte_is_escaped_alike_wherever_it_lies),
        cmocka_unit_test(test_numbers_are_spelt_as_by_printf),
        cmocka_unit_test(test_units),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
