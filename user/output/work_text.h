/* Words for what correlation found. Safe to print on a terminal. */
#pragma once

#include "trace/work.h"

/* "256", "16x16" or "4x4x4". */
void work_text__add_extent(struct buffer *out, const uint64_t extent[3]);
/* "device#4", "device#4+0x100", "host", or the address. */
void work_text__add_place(struct buffer *out, const struct place *place);
/* "getf2<double> x3, copy 16 KiB" */
void work_text__add_operations(struct buffer *out, const struct operation_list *list);
/* "waited on: ..." or "waiting on: ...", after `prefix`; or nothing. */
void work_text__add_wait(struct buffer *out, const char *prefix, const struct call *call);
/* A solver call's "m=4096, n=4096". */
void work_text__add_sizes(struct buffer *out, const struct call *call);
