/* An output that is blocked never blocks the recording, and is told how much it missed. */
#include "unit.h"

#include <pthread.h>

#include "cli/relay.h"

#define CALLS 1000000
#define LOST_IN_THE_RING 7

struct output {
    pthread_mutex_t blocker;
    uint64_t entries, exits, lost, lost_at_end, open_sequence;
    bool is_paired;
};

static void take(void *context, const struct gt_header *record)
{
    struct output *output = context;
    if (record->kind == GT_RECORD_ENTRY) {
        output->entries++;
        output->open_sequence = ((const struct gt_entry *)record)->sequence;
    } else if (record->kind == GT_RECORD_EXIT) {
        output->exits++;
        output->is_paired &= output->open_sequence == ((const struct gt_exit *)record)->sequence;
    } else if (record->kind == GT_RECORD_LOSS) {
        output->lost += ((const struct gt_loss *)record)->calls;
    } else if (record->kind == RECORD_END) {
        output->lost_at_end = record__number(record, TAG_LOST_CALLS, 0);
    }
}

static void rest(void *context)
{
    struct output *output = context;
    pthread_mutex_lock(&output->blocker);
    pthread_mutex_unlock(&output->blocker);
}

static void test_calls_and_losses_add_up(void **state)
{
    (void)state;
    struct output output = {.blocker = PTHREAD_MUTEX_INITIALIZER, .is_paired = true};
    pthread_mutex_lock(&output.blocker);
    struct relay *relay = relay__new((struct record_sink){take, &output}, rest);
    for (uint64_t call = 1; call <= CALLS; call++) {
        struct gt_entry entry = {{.size = sizeof(entry), .kind = GT_RECORD_ENTRY},
                                 .sequence = call};
        struct gt_exit exit = {{.size = sizeof(exit), .kind = GT_RECORD_EXIT}, .sequence = call};
        relay__take(relay, &entry.header);
        if (call % 1000 == 1)
            relay__flush(relay);
        relay__take(relay, &exit.header);
    }
    assert_false(relay__drain(relay, 0));
    struct buffer end = {0};
    record__begin(&end, RECORD_END, 0, 0);
    record__add_number(&end, TAG_LOST_CALLS, LOST_IN_THE_RING);
    relay__take(relay, (const void *)end.bytes);
    buffer__free(&end);
    pthread_mutex_unlock(&output.blocker);
    relay__free(relay);

    assert_in_range(output.lost, 1, CALLS - 1);
    assert_int_equal(output.entries + output.lost, CALLS);
    assert_int_equal(output.exits, output.entries);
    assert_true(output.is_paired);
    assert_int_equal(output.lost_at_end, output.lost + LOST_IN_THE_RING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_calls_and_losses_add_up)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
