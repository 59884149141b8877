#include "trace/blocks.h"

#include <search.h>

#include "trace/symbols.h"

/* Sums of sizes from a recording must not wrap. */
#define LARGEST_BLOCK (UINT64_C(1) << 43)

struct block {
    uint64_t address, bytes, number, references;
    struct memory_account *account;
    bool is_range;
};

static uint64_t last_byte(const struct block *block)
{
    uint64_t last = block->address + (block->bytes ? block->bytes - 1 : 0);
    return last < block->address ? UINT64_MAX : last;
}

/* Blocks that overlap are equal. */
static int by_range(const void *left, const void *right)
{
    const struct block *a = left, *b = right;
    return last_byte(a) < b->address ? -1 : a->address > last_byte(b);
}

static struct block *find_overlap(const struct blocks *blocks, uint64_t address, uint64_t bytes)
{
    struct block *const *found =
        tfind(&(struct block){.address = address, .bytes = bytes}, &blocks->ranges, by_range);
    return found ? *found : NULL;
}

static void remove_block(struct blocks *blocks, struct block *block)
{
    table__remove(&blocks->by_address, block->address, 0);
    if (block->is_range)
        tdelete(block, &blocks->ranges, by_range);
    block->account->live_bytes -= block->bytes;
    block->account->live_blocks--;
    blocks->live_bytes[block->account->kind] -= block->bytes;
    blocks->live_blocks[block->account->kind]--;
    bounds__give(blocks->bounds, BOUND_BLOCKS, 1);
    free(block);
}

static void end_block(struct blocks *blocks, struct block *block, struct work *work)
{
    vec_push(&work->changes, (struct memory_change){block->account, block->bytes, true});
    remove_block(blocks, block);
}

/* The calls of one source line share an account, since the summary gives them one peak. */
static struct memory_account *account_named(struct blocks *blocks, const char *site,
                                            enum memory_kind kind)
{
    uint64_t key = hash_text(site);
    struct memory_account *account = table__get(&blocks->accounts, key, kind);
    if (!account) {
        account = xcalloc(1, sizeof(*account));
        account->kind = kind;
        account->site = xstrndup(site, 256);
        table__put(&blocks->accounts, key, kind, account);
    }
    return account;
}

static struct memory_account *account_for(struct blocks *blocks, const struct call *call,
                                          enum memory_kind kind)
{
    const struct code_frame *frame = call__site(call);
    uint64_t key = frame ? (uintptr_t)frame : (uintptr_t)call->probe;
    struct memory_account *account = table__get(&blocks->by_site, key, kind);
    if (account)
        return account;
    if (!bounds__take(blocks->bounds, BOUND_SITES, 1))
        return account_named(blocks, "(other)", kind);
    struct buffer site = {0};
    if (frame)
        code_frame__describe(frame, &site);
    else
        buffer__text(&site, call->probe->name);
    account = account_named(blocks, buffer__string(&site), kind);
    buffer__free(&site);
    table__put(&blocks->by_site, key, kind, account);
    return account;
}

static enum memory_kind stated_kind(const struct call *call, enum api_slot slot)
{
    switch (call__slot_or(call, slot, API_MEMORY_UNKNOWN)) {
    case API_MEMORY_HOST:
        return slot == API_SLOT_MEMORY ? MEMORY_PINNED : MEMORY_HOST;
    case API_MEMORY_HEAP:
        return MEMORY_HOST;
    case API_MEMORY_DEVICE:
        return MEMORY_DEVICE;
    case API_MEMORY_SHARED:
        return MEMORY_SHARED;
    default:
        return MEMORY_UNKNOWN;
    }
}

static bool is_pointer(const struct call *call, enum api_slot slot)
{
    const struct api_reference *reference = call__slot_reference(call, slot);
    return !reference || reference->type->kind == API_ADDRESS;
}

void blocks__allocate(struct blocks *blocks, const struct call *call, struct work *work)
{
    struct place *place = &work->destination;
    place->kind = stated_kind(call, API_SLOT_MEMORY);
    place->is_known = work->has_effect && call__slot(call, API_SLOT_OBJECT, &place->address);
    blocks->has_gaps |= work->has_effect && !place->is_known;
    work->is_counted &= place->is_known && place->address;
    if (!work->is_counted)
        return;
    struct block made = {.address = place->address,
                         .bytes = work->has_bytes ? work->bytes : 0,
                         .references = 1,
                         .is_range = is_pointer(call, API_SLOT_OBJECT)};
    /* A block that is known by a handle may be mapped at an address that was never seen. */
    blocks->has_gaps |= !made.is_range;
    if (made.bytes > LARGEST_BLOCK)
        made.bytes = LARGEST_BLOCK;
    /* What was there has been freed unseen. */
    for (struct block *old;
         (old = table__get(&blocks->by_address, made.address, 0)) ||
         (made.is_range && (old = find_overlap(blocks, made.address, made.bytes)));)
        end_block(blocks, old, work);
    if (!bounds__take(blocks->bounds, BOUND_BLOCKS, 1)) {
        blocks->has_gaps = true;
        return;
    }
    made.number = place->block = ++blocks->last_number;
    made.account = account_for(blocks, call, place->kind);
    made.account->live_bytes += made.bytes;
    made.account->live_blocks++;
    blocks->live_bytes[place->kind] += made.bytes;
    blocks->live_blocks[place->kind]++;
    struct block *block = xmemdup(&made, sizeof(made));
    table__put(&blocks->by_address, block->address, 0, block);
    block->is_range = block->is_range && tsearch(block, &blocks->ranges, by_range);
    vec_push(&work->changes, (struct memory_change){made.account, made.bytes, false});
}

static struct place place_in(const struct block *block, uint64_t address)
{
    return (struct place){true, address, block->account->kind, block->number,
                          address - block->address};
}

void blocks__release(struct blocks *blocks, uint64_t address, struct work *work)
{
    struct block *block = table__get(&blocks->by_address, address, 0);
    if (!block)
        return;
    work->destination = place_in(block, address);
    if (--block->references)
        return;
    if (work->kind == WORK_FREE) {
        work->has_bytes = true;
        work->bytes += block->bytes;
    }
    end_block(blocks, block, work);
}

void blocks__retain(struct blocks *blocks, uint64_t address)
{
    struct block *block = table__get(&blocks->by_address, address, 0);
    if (block)
        block->references++;
}

struct place blocks__locate(const struct blocks *blocks, const struct call *call,
                            enum api_slot pointer, enum api_slot kind)
{
    struct place place = {.kind = stated_kind(call, kind)};
    place.is_known = call__slot(call, pointer, &place.address);
    if (!place.is_known)
        return place;
    const struct block *block = table__get(&blocks->by_address, place.address, 0);
    if (!block && is_pointer(call, pointer))
        block = find_overlap(blocks, place.address, 1);
    if (block)
        return place_in(block, place.address);
    bool knows_all = call->process->is_seen_from_start && blocks->last_number && !blocks->has_gaps;
    if (place.kind == MEMORY_UNKNOWN && knows_all && is_pointer(call, pointer))
        place.kind = MEMORY_HOST;
    return place;
}

static void keep(void *block)
{
    (void)block;
}

void blocks__free(struct blocks *blocks)
{
    tdestroy(blocks->ranges, keep);
    bounds__give(blocks->bounds, BOUND_BLOCKS, blocks->by_address.count);
    table__free(&blocks->by_address, free);
    bounds__give(blocks->bounds, BOUND_SITES, blocks->by_site.count);
    table__free(&blocks->by_site, NULL);
    table_each (slot, &blocks->accounts)
        free(((struct memory_account *)slot->value)->site);
    table__free(&blocks->accounts, free);
}
