/* Running a plan: copying a call's words, and the memory that they point to. */
#pragma once

#include "arch.h"

struct reading {
    struct scratch *scratch;
    const struct gt_plan *plan;
    const struct gt_frame *frame; /* at a return */
};

/* A kernel with hardened copies checks a destination on the stack in half the time. */
#define NEAR_STACK_WORDS 10
#define SMALL_READ_BYTES 24

/* They are read straight into their place in the entry record. */
static __always_inline __u64 *words_of(const struct scratch *scratch)
{
    return (__u64 *)(scratch->bytes + sizeof(struct gt_entry) + counter_bytes());
}

/* The return address and a usual number of stack arguments take one read between them. Returns
 * false if the stack arguments could not be read. */
static __always_inline bool fetch_words(const struct pt_regs *regs, const struct gt_plan *plan,
                                        struct scratch *scratch, __u64 *returns_to)
{
    __u64 *stack_words = words_of(scratch) + GT_ARGUMENT_REGISTERS;
    copy_argument_registers(regs, words_of(scratch));
    __u64 count = plan->word_count;
    count = count > GT_ARGUMENT_REGISTERS ? count - GT_ARGUMENT_REGISTERS : 0;
    __u64 top[1 + NEAR_STACK_WORDS] = {}, size = RETURN_SLOT_BYTES + count * sizeof(__u64);
    OPAQUE(size);
    if (RETURN_SLOT_BYTES && size <= sizeof(top) &&
        !bpf_probe_read_user(top, size, (void *)regs->sp)) {
        *returns_to = top[0];
        __builtin_memcpy(stack_words, top + 1, NEAR_STACK_WORDS * sizeof(__u64));
        return true;
    }
    *returns_to = return_address(regs);
    size -= RETURN_SLOT_BYTES;
    OPAQUE(size);
    return !size || size > (GT_MAX_WORDS - GT_ARGUMENT_REGISTERS) * sizeof(__u64) ||
           !bpf_probe_read_user(stack_words, size, (void *)(regs->sp + RETURN_SLOT_BYTES));
}

static __always_inline __u64 word_at(const struct scratch *scratch, __u8 index)
{
    return words_of(scratch)[index & (GT_MAX_WORDS - 1)];
}

/* An address that no read can succeed at, yet is not NULL. */
#define UNREADABLE (~0ULL)

static __always_inline __u64 read_address(const struct scratch *scratch, const struct gt_read *read)
{
    __u64 address = word_at(scratch, read->word);
    if (address && read->through_member &&
        bpf_probe_read_user(&address, sizeof(address), (void *)(address + read->member_offset)))
        return UNREADABLE;
    return address;
}

/* How many bytes the read would take with no limit, or at least more than any limit. */
static __always_inline __u32 wanted_bytes(const struct scratch *scratch, const struct gt_read *read)
{
    __u64 count = word_at(scratch, read->length_word);
    switch (read->length) {
    case GT_LENGTH_POINTED32:
    case GT_LENGTH_POINTED64: {
        void *pointer = (void *)count;
        count = 0;
        bpf_probe_read_user(&count, read->length == GT_LENGTH_POINTED32 ? 4 : 8, pointer);
        break;
    }
    case GT_LENGTH_WORD32:
        count = (__u32)count;
        break;
    case GT_LENGTH_WORD64:
        break;
    default:
        return read->max_bytes;
    }
    if (count > GT_MAX_READ_BYTES || count * read->element_bytes > GT_MAX_READ_BYTES)
        return GT_MAX_READ_BYTES + 1;
    return count * read->element_bytes;
}

static __always_inline void copy_string(struct gt_read_result *result, __u64 address, __u64 limit)
{
    long size = bpf_probe_read_user_str(result + 1, limit, (void *)address);
    if (size <= 0)
        return;
    char next = 0;
    if (size == limit)
        bpf_probe_read_user(&next, 1, (void *)(address + size - 1));
    result->status = next ? GT_READ_CUT : GT_READ_WHOLE;
    result->size = size - 1;
}

static __always_inline bool copy_bytes(__u64 *to, __u64 size, __u64 address)
{
    __u64 small[SMALL_READ_BYTES / sizeof(__u64)] = {};
    if (size > sizeof(small))
        return !bpf_probe_read_user(to, size, (void *)address);
    long failure = bpf_probe_read_user(small, size, (void *)address);
    __builtin_memcpy(to, small, sizeof(small));
    return !failure;
}

static __always_inline void append_read(struct scratch *scratch, const struct gt_read *read,
                                        __u64 address, __u32 wanted)
{
    __u64 at = scratch->size, size = wanted < read->max_bytes ? wanted : read->max_bytes;
    OPAQUE(at);
    OPAQUE(size);
    /* The decoder takes a read that is missing from the end as GT_READ_NO_ROOM. */
    if (at > GT_MAX_RECORD_BYTES || size > GT_MAX_READ_BYTES)
        return;
    struct gt_read_result *result = (void *)scratch->bytes + at;
    *result = (struct gt_read_result){.status = address ? GT_READ_FAULT : GT_READ_NULL};
    if (address && read->length == GT_LENGTH_STRING)
        copy_string(result, address, size);
    else if (address && copy_bytes((__u64 *)(result + 1), size, address))
        *result = (struct gt_read_result){wanted > size ? GT_READ_CUT : GT_READ_WHOLE, size};

    /* Zeroed padding compresses well and carries nothing over from an earlier record. */
    size = result->size;
    OPAQUE(size);
    if (size <= GT_MAX_READ_BYTES)
        *(__u64 *)((void *)(result + 1) + size) = 0;
    scratch->size = at + sizeof(*result) + ((size + 7) & ~7ULL);
}

static long run_entry_read(__u32 index, struct reading *reading)
{
    const struct gt_read *read = &reading->plan->entry_reads[index & (GT_MAX_ENTRY_READS - 1)];
    append_read(reading->scratch, read, read_address(reading->scratch, read),
                wanted_bytes(reading->scratch, read));
    return 0;
}

/* The registers are gone at the return, so its addresses and lengths are settled at entry. */
static long prepare_exit_read(__u32 index, struct reading *reading)
{
    __u64 i = index;
    OPAQUE(i);
    if (i >= GT_MAX_EXIT_READS)
        return 1;
    struct scratch *scratch = reading->scratch;
    scratch->frame.exit_addresses[i] = word_at(scratch, reading->plan->exit_reads[i].word);
    scratch->frame.exit_bytes[i] = wanted_bytes(scratch, &reading->plan->exit_reads[i]);
    return 0;
}

static long run_exit_read(__u32 index, struct reading *reading)
{
    __u64 i = index;
    OPAQUE(i);
    if (i >= GT_MAX_EXIT_READS)
        return 1;
    append_read(reading->scratch, &reading->plan->exit_reads[i], reading->frame->exit_addresses[i],
                reading->frame->exit_bytes[i]);
    return 0;
}

static __always_inline void page_in(__u64 address)
{
    char byte;
    if (address && bpf_probe_read_user(&byte, 1, (void *)address))
        bpf_copy_from_user(&byte, 1, (void *)address);
}

/* For a sleepable program. No read is longer than a page, so it spans two at most. */
static long page_in_read(__u32 index, struct reading *reading)
{
    struct scratch *scratch = reading->scratch;
    const struct gt_read *read = &reading->plan->entry_reads[index & (GT_MAX_ENTRY_READS - 1)];
    if (read->length == GT_LENGTH_POINTED32 || read->length == GT_LENGTH_POINTED64)
        page_in(word_at(scratch, read->length_word));
    __u64 address = read_address(scratch, read);
    __u32 size = wanted_bytes(scratch, read);
    if (!address || !size)
        return 0;
    page_in(address);
    if (read->length != GT_LENGTH_STRING ||
        bpf_probe_read_user_str(scratch->bytes + GT_MAX_RECORD_BYTES, GT_MAX_READ_BYTES,
                                (void *)address) < 0)
        page_in(address + size - 1);
    return 0;
}
