/* The probe that stands for each name of a marker, so that outputs can treat markers as calls. */
#pragma once

#include "trace/probes.h"
#include "trace/value.h"

struct marker {
    const struct probe *source; /* of the function or USDT probe that was hit */
    enum probe_kind shape;
    enum api_marker_kind kind;
    enum api_channel channel;
    int level;
    const char *name;
    bool has_payload, has_number;
    int64_t payload;
    uint64_t number; /* the bits of a double */
    struct value text;
};

/* Makes `call` a call of the marker's probe. Its arguments are then in `storage`. */
void marker__present(const struct marker *marker, struct call *call, struct buffer *storage);

/* The arguments that the call of such a probe may have. Only past the limit on names, where the
 * rest share a probe, is there a NAME. */
enum marker_argument {
    MARKER_NAME,
    MARKER_PAYLOAD,
    MARKER_NUMBER,
    MARKER_TEXT,
    MARKER_ARGUMENTS,
};

/* Unknown if the marker has none. */
struct value marker__argument(const struct call *call, enum marker_argument argument);
