/* An output that is blocked never blocks the recording, and is told how much it missed. */
#include "unit.h"

#include <pthread.h>
#include <unistd.h>

#include "cli/relay.h"
#include "output/formats.h"

#define CALLS 1000000
#define THREAD 42
#define LOST_IN_THE_RING 7

struct output {
    pthread_mutex_t blocker;
    uint64_t entries, exits, lost, lost_at_end, open_sequence;
    bool is_paired, knows_the_loser;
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
        output->knows_the_loser |= record->tid == THREAD;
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
    /* These alone are more than the relay ever holds. */
    const struct {
        struct gt_header header;
        uint64_t callers[16];
    } stack = {.header = {.size = sizeof(stack), .kind = RECORD_STACK}};
    for (uint64_t call = 1; call <= CALLS; call++) {
        struct gt_entry entry = {{.size = sizeof(entry), .kind = GT_RECORD_ENTRY, .tid = THREAD},
                                 .sequence = call};
        struct gt_exit exit = {{.size = sizeof(exit), .kind = GT_RECORD_EXIT}, .sequence = call};
        relay__take(relay, &stack.header);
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
    assert_true(output.knows_the_loser);
    assert_int_equal(output.lost_at_end, output.lost + LOST_IN_THE_RING);
}

static void test_the_tree_gives_each_loss_its_cause(void **state)
{
    (void)state;
    struct writer writer = {0};
    struct audience audience = {0};
    struct trace_info info;
    trace_info__read(&info, NULL);
    tree__add(&audience, &(struct output_settings){.writer = &writer, .shares_stderr = true});
    audience__start(&audience, &info);
    audience__note(&audience, &(struct trace_note){.kind = "behind"}, "an output fell behind");
    audience__tell(&audience, loss, &(struct trace_loss){.calls = 5});
    audience__tell(&audience, loss, &(struct trace_loss){.calls = 7});
    audience__tell(&audience, finish, &audience.totals);
    const char *text = buffer__string(&writer.buffer);
    assert_non_null(strstr(text, "lost 5 calls here: the output fell behind\n"));
    assert_non_null(strstr(text, "lost 7 calls before the end: the ring was full\n"));
    audience__free(&audience);
    buffer__free(&writer.buffer);
}

int main(void)
{
    alarm(600); /* a relay that waits for the blocked output would wait for ever */
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_calls_and_losses_add_up),
                                       cmocka_unit_test(test_the_tree_gives_each_loss_its_cause)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
