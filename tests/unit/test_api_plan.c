/* Which reads a plan makes. tests/e2e/test_placement.py checks which words. */
#include "api_support.h"

static struct api_plan compile(void **state, const char *text)
{
    struct api_plan plan;
    api_plan__compile(&plan, function_of(add_text(state, text), "f"));
    return plan;
}

static void assert_read(const struct gt_read *read, int word, enum gt_length length, int element,
                        int max)
{
    assert_int_equal(read->word, word);
    assert_int_equal(read->length, length);
    assert_int_equal(read->element_bytes, element);
    assert_int_equal(read->max_bytes, max);
}

static void directions_decide_when_memory_is_read(void **state)
{
    struct api_plan plan = compile(
        state, HEADING "function int f(in short *a, double x, out long *b, inout int *c, int *d)");
    assert_int_equal(plan.layout.param_words[1], API_NO_WORD);
    assert_int_equal(plan.bpf.word_count, 4);
    assert_int_equal(plan.registers_read, 0xf);
    assert_int_equal(plan.bpf.entry_read_count, 2);
    assert_int_equal(plan.bpf.exit_read_count, 2);
    assert_read(&plan.bpf.entry_reads[0], 0, GT_LENGTH_FIXED, 2, 2);
    assert_read(&plan.bpf.entry_reads[1], 2, GT_LENGTH_FIXED, 4, 4);
    assert_read(&plan.bpf.exit_reads[0], 1, GT_LENGTH_FIXED, 8, 8);
    assert_int_equal(plan.layout.exit_reads[1].param, 3);
    assert_false(plan.needs_page_in);
}

static void arrays_take_their_length_from_a_word_or_through_it(void **state)
{
    struct api_plan plan =
        compile(state, HEADING "function int f(size_t n, in long a[n], in short b[3],\n"
                               "    out char text[m, m], inout int *m, in double huge[1000])");
    assert_int_equal(plan.bpf.entry_read_count, 3);
    assert_read(&plan.bpf.entry_reads[0], 1, GT_LENGTH_WORD64, 8, 64 * 8);
    assert_read(&plan.bpf.entry_reads[1], 2, GT_LENGTH_FIXED, 2, 6);
    assert_read(&plan.bpf.exit_reads[1], 3, GT_LENGTH_POINTED32, 1, 512);
    assert_int_equal(plan.bpf.exit_reads[1].length_word, 4);
}

static void a_kernel_name_is_read_in_full_and_paged_in(void **state)
{
    struct api_plan plan;
    api_plan__compile(&plan, function_of(library_named(state, "level-zero"), "zeKernelCreate"));
    assert_int_equal(plan.bpf.entry_read_count, 2);
    assert_read(&plan.bpf.entry_reads[1], 1, GT_LENGTH_STRING, 1, GT_MAX_READ_BYTES);
    assert_true(plan.bpf.entry_reads[1].through_member && plan.layout.entry_reads[1].is_member);
    assert_int_equal(plan.bpf.entry_reads[1].member_offset, 24);
    assert_true(plan.needs_page_in);

    api_plan__compile(
        &plan, function_of(library_named(state, "level-zero"), "zeCommandListAppendLaunchKernel"));
    assert_false(plan.needs_page_in);
}

static void the_status_and_the_roles_come_first(void **state)
{
    struct api_plan plan =
        compile(state, HEADING
                "function void f(out int *a, out int *b, out int *c, out int *d, out int *e,\n"
                "    out int *g, out int *h, out void **block, out int *info)\n"
                "for f { status info ok 0; role alloc; object = block }");
    assert_int_equal(plan.bpf.exit_read_count, GT_MAX_EXIT_READS);
    assert_int_equal(plan.layout.exit_reads[0].param, 8);
    assert_int_equal(plan.layout.exit_reads[1].param, 7);
}

static void a_raw_function_has_the_argument_registers(void **state)
{
    (void)state;
    struct api_plan plan;
    api_plan__compile(&plan, api_function__unknown());
    assert_int_equal(plan.bpf.word_count, GT_ARGUMENT_REGISTERS);
    assert_int_equal(plan.registers_read, (1U << GT_ARGUMENT_REGISTERS) - 1);
    assert_int_equal(plan.bpf.entry_read_count + plan.bpf.exit_read_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CATALOG_TEST(directions_decide_when_memory_is_read),
        CATALOG_TEST(arrays_take_their_length_from_a_word_or_through_it),
        CATALOG_TEST(a_kernel_name_is_read_in_full_and_paged_in),
        CATALOG_TEST(the_status_and_the_roles_come_first),
        cmocka_unit_test(a_raw_function_has_the_argument_registers),
    };
    return cmocka_run_group_tests_name("api_plan", tests, NULL, NULL);
}
