/* An image's chosen functions as probes: numbered, their plans in BPF, their definitions in the
 * stream, and their sites listed by the program that goes there. */
#pragma once

#include "capture/images.h"

struct probe_site {
    uint64_t offset;
    uint32_t probe;
};

struct probe_set {
    VEC(struct probe_site) sites[PROBE_PROGRAMS];
    size_t functions, left_out;
};

/* What has been defined in the stream so far. */
struct probe_registry {
    uint32_t probe_count;
    library_list libraries; /* a library's id is its index plus one */
};

int probe_set__make(struct probe_set **made, struct session *session,
                    struct probe_registry *registry, struct image *image, bool no_kernel_returns,
                    struct error *error);
void probe_set__free(struct probe_set *set);
