/* An image's chosen functions as probes: numbered, their plans in BPF, their definitions in the
 * stream, and their sites listed by the program that goes there. */
#pragma once

#include "capture/images.h"

#define MAX_PROBES 65536

struct probe_site {
    uint64_t offset;
    uint32_t probe;
};

struct probe_set {
    /* A return instruction is listed for each function that can leave by it. */
    VEC(struct probe_site) sites[PROBE_PROGRAMS];
    size_t functions, left_out;
    size_t marker_sites; /* of `functions`, those that are USDT probes */
};

/* What the loader itself needs to know of a probe. It never changes once the probe is defined, so
 * the ring's reader may look at it while the watcher defines others. */
struct probe_facts {
    const struct probed_image *image;
    const struct api_function *function;
    const char *symbol;
    char *name;
    uint32_t cost_ns; /* to the program, a call */
    bool is_hidden, is_inline;
    uint8_t kernel_word; /* that holds a launch's kernel, or API_NO_WORD */
    uint8_t status_read; /* the exit read of a status parameter, or GT_MAX_EXIT_READS */
};

/* What has been defined in the stream so far. */
struct probe_registry {
    uint32_t probe_count;
    struct probe_facts *facts; /* by probe number; never moves */
    struct table by_site;      /* so that a function that is chosen again keeps its number */
    library_list libraries;    /* a library's id is its index plus one */
};

static inline const struct probe_facts *probe_registry__facts(const struct probe_registry *registry,
                                                              uint32_t probe)
{
    return &registry->facts[probe];
}

void probe_registry__free(struct probe_registry *registry);

int probe_set__make(struct probe_set **made, struct session *session,
                    struct probe_registry *registry, struct probed_image *image,
                    bool no_kernel_returns, struct error *error);
/* A copy that lacks the probes whose numbers are keys of `probes`. */
struct probe_set *probe_set__without(const struct probe_set *old,
                                     const struct probe_registry *registry,
                                     const struct table *probes);
/* Turns off, and ends the open calls of, each probe of `old` that is in neither of `current`. */
void probe_set__retire(const struct probe_set *old, struct probe_set *const current[2],
                       struct session *session);
void probe_set__free(struct probe_set *set);
