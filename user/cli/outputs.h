/* The audience that the options ask for, shared by live tracing and `report`. */
#pragma once

#include "cli/destinations.h"
#include "output/interval.h"
#include "output/tally.h"

struct outputs {
    struct audience audience;
    writer_list writers;
    VEC(struct tally) tallies;
    VEC(struct interval *) intervals;
    uint64_t interval_ns;
};

/* Empties the outputs' files. Observers that the audience already has stay first. */
void outputs__begin(struct outputs *outputs, struct destinations *destinations);
/* Prints each summary and profile so far. */
void outputs__write_tallies(struct outputs *outputs, uint64_t now_ns, bool clears);
/* Writes out what is buffered. False if an output has failed. */
bool outputs__flush(struct outputs *outputs);
void outputs__free(struct outputs *outputs);

/* Whether it is a terminal that can do more than print lines. */
bool terminal__is_capable(int fd);
bool terminal__wants_colour(int fd);
