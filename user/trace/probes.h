/* The libraries and probes that a stream defines. A live trace parses its own descriptions again
 * from the stream, so that replay has no path of its own. */
#pragma once

#include "api/catalog.h"
#include "api/filter.h"
#include "base/table.h"
#include "record/records.h"
#include "trace/call.h"

struct probes {
    const struct function_filter *filter; /* hides the rest; NULL hides none */
    struct api_catalog *catalog;
    struct table libraries;
    VEC(struct probe *) by_id; /* less one */
    size_t description_bytes;
};

int probes__add_library(struct probes *probes, const struct gt_header *record, struct error *error);
int probes__add(struct probes *probes, const struct gt_header *record, struct error *error);
void probes__free(struct probes *probes);

static inline const struct probe *probes__find(const struct probes *probes, uint32_t id)
{
    return id - 1 < probes->by_id.count ? probes->by_id.items[id - 1] : NULL;
}
