/* The lines of the live call tree, between a call's end and their printing. They wait a moment, so
 * that a thread's repeats of the same line, with the same lines under it, fold into one. */
#pragma once

#include "base/table.h"
#include "output/counter_columns.h"
#include "output/formats.h"

enum line_style {
    LINE_PLAIN,
    LINE_FAILED,
    LINE_OPEN,   /* a call that has not ended */
    LINE_REMARK, /* not a call */
};

/* Of folded calls, the start is the first one's, and the duration and counters are totals. */
struct line {
    struct buffer text;
    enum line_style style;
    uint32_t tid;
    unsigned stream;
    long rank;        /* -1 if it has none */
    const char *host; /* NULL if it is about none */
    unsigned level;
    uint64_t start_ns, duration_ns, repeats;
    bool has_duration, began_earlier;
    uint64_t blocked_ns, cpu_wait_ns;
    struct counter_sums counters;

    struct line_list {
        struct line *first, *last;
        size_t size; /* with all that is under them */
    } children;
    struct line *next;
    uint64_t queued_ns;
};

struct tree_lines {
    struct output_settings settings;
    struct counter_columns columns;
    bool has_heading;
    size_t widths[2 * GT_MAX_COUNTERS]; /* of the columns, once it has */
    bool shows_ranks; /* or hosts, where there is no rank; also if the first line has a rank */
    uint64_t now_ns;
    struct line_list queue;
    struct table latest; /* each thread's last line in the queue */
    struct line *spare;
};

/* An empty line. */
struct line *tree_lines__new(struct tree_lines *lines);
/* These take the line. */
void tree_lines__adopt(struct tree_lines *lines, struct line_list *siblings, struct line *line);
void tree_lines__enqueue(struct tree_lines *lines, struct line *line);
void tree_lines__discard(struct tree_lines *lines, struct line *line);
/* Prints those that have waited long enough, or all. */
void tree_lines__print(struct tree_lines *lines, bool all);
void tree_lines__free(struct tree_lines *lines);

/* NULL if the list is empty. */
struct line *line_list__pop(struct line_list *list);
