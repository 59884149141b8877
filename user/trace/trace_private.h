/* What trace.c shares with trace_parts.c. */
#pragma once

#include "trace/nesting.h"
#include "trace/trace.h"

struct trace {
    struct audience *audience;
    struct stream_definitions definitions;
    struct definitions own_definitions; /* unless it is merged */
    struct nesting nesting;
    struct gt_header *start; /* a copy of that record, which `info` points into */
    struct trace_info info;
    const struct trace_info *merged_info; /* NULL unless it is merged */
    int counter_order[GT_MAX_COUNTERS];   /* for each that is shown: which of its own, or -1 */
    struct table hidden_twins;            /* by probe */
    uint64_t now_ns;
    uint64_t lost_calls;
    bool has_ended;
};

/* Frees the text. */
void trace__note(struct trace *trace, const char *kind, char *text);
/* `probe` is NULL if the entry names none. */
int trace__enter(struct trace *trace, const struct gt_entry *entry, const struct probe *probe,
                 struct error *error);
int trace__exit(struct trace *trace, const struct gt_exit *exit, struct error *error);

/* The records that only the parts of a rotated recording have. */
int trace__take_carried_call(struct trace *trace, const struct gt_header *record,
                             struct error *error);
void trace__take_part_edge(struct trace *trace, const struct gt_header *record);
