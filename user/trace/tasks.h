/* What the stream says of processes and threads: who they are, and when they fork, exec and end. */
#pragma once

#include "trace/nesting.h"

/* For a RECORD_PROCESS. */
void tasks__describe(struct nesting *nesting, const struct gt_header *record);
void tasks__take(struct nesting *nesting, const struct gt_task *task, uint64_t now_ns);
