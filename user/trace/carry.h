/* Follows a live stream, and keeps what a new part of a rotated recording must begin with in order
 * to replay alone: definitions, processes, kernels' names and the calls that are open. */
#pragma once

#include "record/records.h"

struct carry;

struct carry *carry__new(void);
void carry__take(struct carry *carry, const struct gt_header *record);
/* Gives the record that ends a part here. */
void carry__cut(struct carry *carry, struct record_sink sink);
/* Gives a start record for the part, and for any but the first all that is carried into it. */
void carry__begin_part(struct carry *carry, uint64_t part, struct record_sink sink);
void carry__free(struct carry *carry);
