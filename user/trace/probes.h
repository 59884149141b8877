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
    /* For a live trace, whose filter has chosen the probes but could not know the markers. */
    struct function_filter marker_filter;
    bool has_marker_filter;
    struct api_catalog *catalog;
    struct table libraries;
    VEC(struct probe *) by_id; /* less one */
    size_t description_bytes;
    VEC(struct probe *) of_markers; /* see trace/marker_probes.h */
    struct table by_marker, origins;
};

int probes__add_library(struct probes *probes, const struct gt_header *record, struct error *error);
int probes__add(struct probes *probes, const struct gt_header *record, struct error *error);
/* Applies to the markers that begin from now on. The filter's globs must outlast `probes`. */
void probes__filter_markers(struct probes *probes, const struct function_filter *filter);
/* Whether only a marker's name could have matched this glob of a live trace's -f, and none has. */
bool probes__await_marker(const struct probes *probes, const char *glob);
void probes__free(struct probes *probes);

static inline const struct probe *probes__find(const struct probes *probes, uint32_t id)
{
    return id - 1 < probes->by_id.count ? probes->by_id.items[id - 1] : NULL;
}
