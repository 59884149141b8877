/* The descriptions and probes of any number of streams. The ranks of a job define the same ones,
 * so each is parsed and kept once. */
#pragma once

#include "trace/probes.h"

struct definitions {
    struct probes probes; /* numbered in the order that any stream first defined them */
    struct table by_content;
    struct buffer key;
};

/* What one stream's own numbers stand for. */
struct stream_definitions {
    struct definitions *shared;
    unsigned stream;
    struct table libraries;
    VEC(const struct probe *) probes; /* by id, less one */
};

/* Takes a RECORD_LIBRARY or a RECORD_PROBE, which is untrusted. */
int stream_definitions__add(struct stream_definitions *own, const struct gt_header *record,
                            struct error *error);
void stream_definitions__free(struct stream_definitions *own);
void definitions__free(struct definitions *definitions);

static inline const struct probe *stream_definitions__probe(const struct stream_definitions *own,
                                                            uint32_t id)
{
    return id - 1 < own->probes.count ? own->probes.items[id - 1] : NULL;
}
