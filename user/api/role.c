#include "api/role.h"

#include "api/model.h"

#define SLOT(name) (UINT64_C(1) << API_SLOT_##name)

_Static_assert(API_ROLES <= 32 && API_SLOTS <= 64, "roles and slots are kept as bits");

static const struct {
    const char *name;
    uint64_t needs_all, needs_one;
} roles[API_ROLES] = {
    [API_ROLE_LAUNCH] = {"launch", 0, 0},
    [API_ROLE_COPY] = {"copy", 0, 0},
    [API_ROLE_FILL] = {"fill", 0, 0},
    [API_ROLE_MARKER] = {"marker", SLOT(QUEUE), 0},
    [API_ROLE_SUBMIT] = {"submit", SLOT(QUEUE) | SLOT(LIST), 0},
    [API_ROLE_SOLVE] = {"solve", 0, 0},
    [API_ROLE_COLLECTIVE] = {"collective", 0, 0},
    [API_ROLE_SYNC] = {"sync", 0, SLOT(QUEUE) | SLOT(WAIT) | SLOT(EVERYTHING)},
    [API_ROLE_RESET_EVENT] = {"reset_event", SLOT(OBJECT), 0},
    [API_ROLE_DEVICE_TIME] = {"device_time", SLOT(OBJECT), SLOT(ENDED) | SLOT(ELAPSED_MS)},
    [API_ROLE_DESCRIBE_DEVICE] = {"describe_device", 0, 0},
    [API_ROLE_DEVICE_REPORT] = {"device_report", 0, 0},
    [API_ROLE_NAME_KERNEL] = {"name_kernel", SLOT(KERNEL), SLOT(NAME) | SLOT(SOURCE)},
    [API_ROLE_SET_BLOCK] = {"set_block", SLOT(KERNEL) | SLOT(BLOCK_X), 0},
    [API_ROLE_ALLOC] = {"alloc", SLOT(OBJECT), 0},
    [API_ROLE_FREE] = {"free", SLOT(OBJECT), 0},
    [API_ROLE_RETAIN] = {"retain", SLOT(OBJECT), 0},
    [API_ROLE_DESTROY] = {"destroy", SLOT(OBJECT), 0},
    [API_ROLE_CREATE_QUEUE] = {"create_queue", SLOT(QUEUE), 0},
    [API_ROLE_CREATE_LIST] = {"create_list", SLOT(LIST), 0},
    [API_ROLE_RESET_LIST] = {"reset_list", SLOT(LIST), 0},
    [API_ROLE_BEGIN_CAPTURE] = {"begin_capture", SLOT(QUEUE), 0},
    [API_ROLE_END_CAPTURE] = {"end_capture", SLOT(QUEUE) | SLOT(LIST), 0},
    [API_ROLE_BIND_QUEUE] = {"bind_queue", SLOT(HANDLE) | SLOT(QUEUE), 0},
    [API_ROLE_MARK] = {"mark", 0, 0},
    [API_ROLE_RANGE_BEGIN] = {"range_begin", 0, 0},
    [API_ROLE_RANGE_END] = {"range_end", 0, 0},
    [API_ROLE_RANGE] = {"range", 0, 0},
    [API_ROLE_NAME_KEY] = {"name_key", SLOT(KEY) | SLOT(NAME), 0},
    [API_ROLE_PAUSE] = {"pause", 0, 0},
    [API_ROLE_RESUME] = {"resume", 0, 0},
};

static const char *const slot_names[API_SLOTS] = {
    [API_SLOT_WHEN] = "when",
    [API_SLOT_QUEUE] = "queue",
    [API_SLOT_NULL_QUEUE] = "null_queue",
    [API_SLOT_LIST] = "list",
    [API_SLOT_SIGNAL] = "signal",
    [API_SLOT_WAIT] = "wait",
    [API_SLOT_BLOCKING] = "blocking",
    [API_SLOT_EVERYTHING] = "everything",
    [API_SLOT_DONE] = "done",
    [API_SLOT_KERNEL] = "kernel",
    [API_SLOT_NAME] = "name",
    [API_SLOT_GRID_X] = "grid_x",
    [API_SLOT_GRID_Y] = "grid_y",
    [API_SLOT_GRID_Z] = "grid_z",
    [API_SLOT_BLOCK_X] = "block_x",
    [API_SLOT_BLOCK_Y] = "block_y",
    [API_SLOT_BLOCK_Z] = "block_z",
    [API_SLOT_GRID_IN_ITEMS] = "grid_in_items",
    [API_SLOT_SOURCE] = "source",
    [API_SLOT_DESTINATION] = "destination",
    [API_SLOT_BYTES] = "bytes",
    [API_SLOT_FROM] = "from",
    [API_SLOT_TO] = "to",
    [API_SLOT_MEMORY] = "memory",
    [API_SLOT_OBJECT] = "object",
    [API_SLOT_UNORDERED] = "unordered",
    [API_SLOT_INDEPENDENT] = "independent",
    [API_SLOT_QUEUED] = "queued",
    [API_SLOT_STARTED] = "started",
    [API_SLOT_ENDED] = "ended",
    [API_SLOT_IN_TICKS] = "in_ticks",
    [API_SLOT_ELAPSED_MS] = "elapsed_ms",
    [API_SLOT_FREE_BYTES] = "free_bytes",
    [API_SLOT_TICK_RATE] = "tick_rate",
    [API_SLOT_TICK_BITS] = "tick_bits",
    [API_SLOT_HANDLE] = "handle",
    [API_SLOT_MULTIPLIES] = "multiplies",
    [API_SLOT_ADDITIONS] = "additions",
    [API_SLOT_COMPLEX] = "complex",
    [API_SLOT_BATCH] = "batch",
    [API_SLOT_KIND] = "kind",
    [API_SLOT_DOMAIN] = "domain",
    [API_SLOT_IN_CHANNEL] = "in_channel",
    [API_SLOT_LEVEL] = "level",
    [API_SLOT_PAYLOAD] = "payload",
    [API_SLOT_NUMBER] = "number",
    [API_SLOT_TEXT] = "text",
    [API_SLOT_TABLE] = "table",
    [API_SLOT_KEY] = "key",
    [API_SLOT_THIS_THREAD] = "this_thread",
};

const char *api_role__name(enum api_role role)
{
    return roles[role].name;
}

const char *api_slot__name(enum api_slot slot)
{
    return slot_names[slot];
}

enum api_slot_shape api_slot__shape(enum api_slot slot)
{
    if ((SLOT(NAME) | SLOT(DOMAIN) | SLOT(TEXT)) >> slot & 1)
        return API_SHAPE_TEXT;
    if (slot == API_SLOT_ELAPSED_MS)
        return API_SHAPE_FLOAT;
    return (SLOT(LIST) | SLOT(WAIT) | SLOT(OBJECT)) >> slot & 1 ? API_SHAPE_LIST : API_SHAPE_NUMBER;
}

enum api_slot api_role__missing_slot(enum api_role role, const struct api_function *function)
{
    uint64_t present = 0;
    for (int slot = 0; slot < API_SLOTS; slot++)
        present |= (uint64_t)(function->slots[slot] != NULL) << slot;
    uint64_t missing = roles[role].needs_all & ~present;
    if (!(roles[role].needs_one & present))
        missing |= roles[role].needs_one;
    return missing ? (enum api_slot)__builtin_ctzll(missing) : API_SLOTS;
}

const char *api_marker_kind__name(enum api_marker_kind kind)
{
    static const char *const names[API_MARKER_KINDS] = {
        [API_MARKER_PLAIN] = "plain",   [API_MARKER_NOTE] = "note",
        [API_MARKER_NUMBER] = "number", [API_MARKER_PHASE] = "phase",
        [API_MARKER_ENTRY] = "entry",   [API_MARKER_SEND] = "send",
        [API_MARKER_IDLE] = "idle",     [API_MARKER_PACK] = "pack",
        [API_MARKER_UNPACK] = "unpack", [API_MARKER_DISPATCH] = "dispatch",
    };
    return names[kind];
}

bool api_function__is_marker(const struct api_function *function)
{
    uint32_t marking = API_ROLE_BIT(MARK) | API_ROLE_BIT(RANGE_BEGIN) | API_ROLE_BIT(RANGE_END) |
                       API_ROLE_BIT(NAME_KEY);
    if (function->channel == API_CHANNEL_MARKER)
        marking |= API_ROLE_BIT(PAUSE) | API_ROLE_BIT(RESUME);
    return function->roles & marking;
}

bool api_function__marker_needs_result(const struct api_function *function)
{
    const struct api_reference *id = api_formula__reference(function->slots[API_SLOT_OBJECT]);
    return api_function__has_role(function, API_ROLE_NAME_KEY) ||
           (api_function__has_role(function, API_ROLE_RANGE_BEGIN) && id &&
            id->param == API_RETURN_VALUE);
}

static bool read_nothing(const void *context, const struct api_reference *reference, uint64_t *bits)
{
    (void)context;
    (void)reference;
    *bits = 0;
    return false;
}

enum api_marker_kind api_function__marker_kind(const struct api_function *function,
                                               const struct api_reader *reader)
{
    static const struct api_reader nothing = {read_nothing, NULL};
    uint64_t kind;
    bool is_known =
        api_formula__number(function->slots[API_SLOT_KIND], reader ? reader : &nothing, &kind);
    return is_known && kind < API_MARKER_KINDS ? (enum api_marker_kind)kind : API_MARKER_PLAIN;
}

bool api_function__flops(const struct api_function *function, const struct api_reader *reader,
                         uint64_t *flops)
{
    const struct api_formula *const *slots = function->slots;
    uint64_t multiplies, additions = 0, batch = 1;
    if (!api_formula__number(slots[API_SLOT_MULTIPLIES], reader, &multiplies) ||
        (slots[API_SLOT_ADDITIONS] &&
         !api_formula__number(slots[API_SLOT_ADDITIONS], reader, &additions)) ||
        (slots[API_SLOT_BATCH] && !api_formula__number(slots[API_SLOT_BATCH], reader, &batch)))
        return false;
    if (api_formula__holds(slots[API_SLOT_COMPLEX], reader, false) &&
        (__builtin_mul_overflow(multiplies, 6, &multiplies) ||
         __builtin_mul_overflow(additions, 2, &additions)))
        return false;
    return !__builtin_add_overflow(multiplies, additions, flops) &&
           !__builtin_mul_overflow(*flops, batch, flops);
}
