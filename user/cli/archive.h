/* The recording of a live trace: one file, or numbered parts of which the last few are kept. */
#pragma once

#include "cli/destinations.h"
#include "record/records.h"

struct archive;

struct archive *archive__new(struct destinations *destinations);
void archive__take(struct archive *archive, const struct gt_header *record);
/* Writes what has waited long enough, or with `at_once` all. False if writing has failed. */
bool archive__flush(struct archive *archive, bool at_once);
/* Returns a failure to go on to the next part; the destination has any other. */
int archive__close(struct archive *archive, struct error *error);
