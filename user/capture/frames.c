#include "capture/frames.h"

#include <bpf/bpf.h>

#include "base/units.h"
#include "record/records.h"

#define MAX_FRAMES_PER_SWEEP 65536
/* Left frames mostly get overwritten by later calls. Deleting one races with that, so it waits. */
#define FRAMES_WORTH_CLEARING 1024

#ifdef __x86_64__

/* The kernel's trampoline, which stands in for the return address after a tail call to a function
 * with a kernel return probe, starts a page and lies above the stack. */
static bool may_be_trampoline(uint64_t address, const struct gt_frame_key *key)
{
    return address % 4096 == 0 && address > key->stack_pointer;
}

static bool was_left(const struct gt_frame_key *key, const struct gt_frame *frame)
{
    uint64_t slot;
    return procfs__peek((pid_t)key->pid, key->stack_pointer, &slot, sizeof(slot)) &&
           slot != frame->return_address && !may_be_trampoline(slot, key);
}

#else

/* The return address has no fixed place on the stack. */
static bool was_left(const struct gt_frame_key *key, const struct gt_frame *frame)
{
    (void)key;
    (void)frame;
    return false;
}

#endif

/* Through the spill queue, so that it comes after the call's exit if it did just return. */
void frames__report_left(struct programs *programs, pid_t pid, uint64_t sequence)
{
    struct buffer record = {0};
    record__begin(&record, RECORD_CALL_LEFT, clock_ns(CLOCK_MONOTONIC), (uint32_t)pid);
    record__add_number(&record, TAG_SEQUENCE, sequence);
    programs__spill(programs, &record);
}

static void clear_left(int map, const struct gt_frame_key *key, uint64_t sequence)
{
    struct gt_frame taken;
    if (!bpf_map_lookup_and_delete_elem(map, key, &taken) && taken.sequence != sequence)
        bpf_map_update_elem(map, key, &taken, BPF_NOEXIST);
}

void frames__sweep(struct programs *programs, struct table *reported)
{
    int map = programs__map(programs, MAP_FRAMES);
    VEC(struct gt_frame_key) keys = {0};
    for (struct gt_frame_key key; keys.count < MAX_FRAMES_PER_SWEEP &&
                                  !bpf_map_get_next_key(map, keys.count ? &key : NULL, &key);)
        vec_push(&keys, key);

    struct table still_there = {0};
    vec_each (key, &keys) {
        struct gt_process process;
        struct gt_frame frame;
        if (!programs__get_process(programs, (pid_t)key->pid, &process)) {
            bpf_map_delete_elem(map, key);
        } else if (!bpf_map_lookup_elem(map, key, &frame)) {
            bool is_known = table__get(reported, frame.sequence, 0);
            if (!is_known && !was_left(key, &frame))
                continue;
            if (!table__put(&still_there, frame.sequence, 0, reported) && !is_known)
                frames__report_left(programs, (pid_t)key->pid, frame.sequence);
            if (keys.count > FRAMES_WORTH_CLEARING)
                clear_left(map, key, frame.sequence);
        }
    }
    table__free(reported, NULL);
    *reported = still_there;
    vec_free(&keys);
}
