/* The observers that add up one summary or profile, which can be printed and cleared at any time
 * but while the audience is being told something. */
#pragma once

#include "output/formats.h"

struct tally {
    struct audience *audience;
    output_adder *add;
    struct output_settings settings;
    size_t first, count;        /* among the audience's observers */
    struct trace_totals before; /* when it was last cleared */
};

void tally__init(struct tally *tally, struct audience *audience, output_adder *add,
                 const struct output_settings *settings);
void tally__print(const struct tally *tally, uint64_t now_ns);
/* Lists the calls that are open now, if it is a summary. */
void tally__print_open_calls(const struct tally *tally, uint64_t now_ns);
void tally__clear(struct tally *tally, uint64_t now_ns);
/* Since it was last cleared. */
struct trace_totals tally__totals(const struct tally *tally, uint64_t now_ns);
