#include "output/tree_lines.h"

#include "base/escape.h"

#define PATIENCE_NS (200 * NS_PER_MS)
#define PATIENCE_WITH_REPEATS_NS (500 * NS_PER_MS)
#define MAX_QUEUED 4096
#define MAX_INDENT 24

#define TIME_WIDTH 11
#define RANK_WIDTH 6
#define TID_WIDTH 8
#define CELL_WIDTH 9

struct line *tree_lines__new(struct tree_lines *lines)
{
    struct line *line = lines->spare ? lines->spare : xcalloc(1, sizeof(*line));
    lines->spare = line->next;
    *line =
        (struct line){.text = {line->text.bytes, 0, line->text.capacity}, .rank = -1, .repeats = 1};
    return line;
}

struct line *line_list__pop(struct line_list *list)
{
    struct line *line = list->first;
    if (!line)
        return NULL;
    list->first = line->next;
    list->size -= 1 + line->children.size;
    if (!list->first)
        list->last = NULL;
    line->next = NULL;
    return line;
}

static void append(struct line_list *list, struct line *line)
{
    *(list->last ? &list->last->next : &list->first) = line;
    list->last = line;
    list->size += 1 + line->children.size;
}

void tree_lines__discard(struct tree_lines *lines, struct line *line)
{
    for (struct line *child; (child = line_list__pop(&line->children));)
        tree_lines__discard(lines, child);
    line->next = lines->spare;
    lines->spare = line;
}

static bool is_repeat(const struct line *a, const struct line *b)
{
    if (a->style != b->style || a->style == LINE_OPEN || a->style == LINE_REMARK ||
        a->level != b->level || a->tid != b->tid || a->has_duration != b->has_duration ||
        a->children.size != b->children.size || a->text.size != b->text.size ||
        memcmp(a->text.bytes, b->text.bytes, a->text.size) != 0)
        return false;
    const struct line *ours = a->children.first, *theirs = b->children.first;
    for (; ours && theirs; ours = ours->next, theirs = theirs->next)
        if (ours->repeats * b->repeats != theirs->repeats * a->repeats || !is_repeat(ours, theirs))
            return false;
    return !ours && !theirs;
}

static void fold(const struct tree_lines *lines, struct line *into, const struct line *repeat)
{
    into->repeats += repeat->repeats;
    into->duration_ns += repeat->duration_ns;
    into->blocked_ns += repeat->blocked_ns;
    into->cpu_wait_ns += repeat->cpu_wait_ns;
    counter_sums__add(&into->counters, &lines->columns, &repeat->counters);
    const struct line *theirs = repeat->children.first;
    for (struct line *ours = into->children.first; ours && theirs;
         ours = ours->next, theirs = theirs->next)
        fold(lines, ours, theirs);
}

static bool try_fold(struct tree_lines *lines, struct line *into, struct line *line)
{
    if (!into || !is_repeat(into, line))
        return false;
    fold(lines, into, line);
    tree_lines__discard(lines, line);
    return true;
}

void tree_lines__adopt(struct tree_lines *lines, struct line_list *siblings, struct line *line)
{
    if (!try_fold(lines, siblings->last, line))
        append(siblings, line);
}

void tree_lines__enqueue(struct tree_lines *lines, struct line *line)
{
    if (try_fold(lines, table__get(&lines->latest, line->tid, line->stream), line))
        return;
    line->queued_ns = lines->now_ns;
    table__put(&lines->latest, line->tid, line->stream, line);
    append(&lines->queue, line);
    tree_lines__print(lines, false);
}

static void add_cell(struct buffer *out, const char *text, size_t width)
{
    size_t length = strlen(text);
    buffer__fill(out, ' ', length < width ? width - length : 1);
    buffer__add(out, text, length);
}

static void print_heading(struct tree_lines *lines)
{
    struct buffer *out = &lines->settings.writer->buffer;
    buffer__text(out, lines->settings.uses_colour ? "\33[1m" : "");
    buffer__printf(out, "%-*s", TIME_WIDTH, "TIME");
    if (lines->shows_ranks)
        add_cell(out, "RANK", RANK_WIDTH);
    buffer__printf(out, "%*s %*s", TID_WIDTH, "TID", CELL_WIDTH, "DURATION");
    for (unsigned i = 0; i < lines->columns.count; i++) {
        const struct counter_column *column = &lines->columns.columns[i];
        size_t width = strlen(column->title.text) + 2;
        lines->widths[i] = width > CELL_WIDTH - 1 ? width : CELL_WIDTH - 1;
        add_cell(out, column->title.text, lines->widths[i]);
    }
    buffer__text(out, lines->settings.uses_colour ? "  CALL\33[0m\n" : "  CALL\n");
    lines->has_heading = true;
}

static void add_time(struct buffer *out, uint64_t time_ns)
{
    size_t start = out->size;
    buffer__unsigned(out, time_ns / NS_PER_S);
    /* The leading 1 keeps the fraction's zeros, and then becomes the point. */
    size_t point = out->size;
    buffer__unsigned(out, 1000000 + time_ns % NS_PER_S / 1000);
    out->bytes[point] = '.';
    buffer__fill(out, ' ', out->size - start < TIME_WIDTH ? TIME_WIDTH - (out->size - start) : 0);
}

static void add_columns(const struct tree_lines *lines, struct buffer *out, const struct line *line)
{
    if (line->began_earlier)
        buffer__printf(out, "%-*s", TIME_WIDTH, "before");
    else
        add_time(out, line->start_ns);
    if (lines->shows_ranks && line->rank < 0 && line->host) {
        size_t length = strcspn(line->host, ".");
        buffer__fill(out, ' ', length < RANK_WIDTH ? RANK_WIDTH - length : 1);
        escape__terminal(out, line->host, length);
    } else if (lines->shows_ranks) {
        add_cell(out, line->rank < 0 ? "" : units__plain((uint64_t)line->rank).text, RANK_WIDTH);
    }
    add_cell(out, line->tid ? units__plain(line->tid).text : "", TID_WIDTH);
    add_cell(out, line->has_duration ? units__time(line->duration_ns).text : "", CELL_WIDTH + 1);
    for (unsigned i = 0; i < lines->columns.count; i++) {
        const struct counter_column *column = &lines->columns.columns[i];
        add_cell(out, line->has_duration ? counter_column__cell(column, &line->counters).text : "",
                 lines->widths[i]);
    }
    buffer__text(out, "  ");
}

/* Bit N of `continuing`: more lines follow at level N + 1. */
static void add_indent(struct buffer *out, unsigned level, uint32_t continuing)
{
    if (level > MAX_INDENT) {
        buffer__printf(out, "[depth %u] ", level);
        return;
    }
    for (unsigned i = 0; i < level; i++) {
        bool continues = continuing >> i & 1;
        buffer__text(out, i + 1 < level ? continues ? "│ " : "  " : continues ? "├ " : "└ ");
    }
}

/* Only where it explains a good part of the time. */
static void add_share(struct buffer *out, const char *label, uint64_t part_ns, uint64_t whole_ns)
{
    if (!whole_ns || part_ns <= whole_ns / 10)
        return;
    buffer__text(out, label);
    buffer__unsigned(out, (uint64_t)(100 * (double)part_ns / (double)whole_ns));
    buffer__char(out, '%');
}

static void print_line(struct tree_lines *lines, const struct line *line, unsigned level,
                       uint32_t continuing)
{
    static const char *const colours[] = {[LINE_PLAIN] = "",
                                          [LINE_FAILED] = "\33[31m",
                                          [LINE_OPEN] = "\33[33m",
                                          [LINE_REMARK] = "\33[35m"};
    struct buffer *out = &lines->settings.writer->buffer;
    bool is_coloured = lines->settings.uses_colour && line->style != LINE_PLAIN;
    add_columns(lines, out, line);
    add_indent(out, level, continuing);
    if (is_coloured)
        buffer__text(out, colours[line->style]);
    buffer__add(out, line->text.bytes, line->text.size);
    if (is_coloured)
        buffer__text(out, "\33[0m");
    if (line->repeats > 1) {
        buffer__text(out, " x");
        buffer__unsigned(out, line->repeats);
    }
    add_share(out, "  blocked ", line->blocked_ns, line->duration_ns);
    add_share(out, "  waiting for a CPU ", line->cpu_wait_ns, line->duration_ns);
    buffer__char(out, '\n');
    writer__commit(lines->settings.writer);
    uint32_t bit = level < MAX_INDENT ? 1U << level : 0;
    for (const struct line *child = line->children.first; child; child = child->next)
        print_line(lines, child, level + 1, child->next ? continuing | bit : continuing & ~bit);
}

static bool may_still_fold(const struct tree_lines *lines, const struct line *line)
{
    uint64_t patience = line->repeats > 1 ? PATIENCE_WITH_REPEATS_NS : PATIENCE_NS;
    return table__get(&lines->latest, line->tid, line->stream) == line &&
           line->style != LINE_OPEN && lines->now_ns < line->queued_ns + patience &&
           lines->queue.size < MAX_QUEUED;
}

void tree_lines__print(struct tree_lines *lines, bool all)
{
    while (lines->queue.first && (all || !may_still_fold(lines, lines->queue.first))) {
        struct line *line = line_list__pop(&lines->queue);
        if (table__get(&lines->latest, line->tid, line->stream) == line)
            table__remove(&lines->latest, line->tid, line->stream);
        if (!lines->has_heading) {
            lines->shows_ranks |= line->rank >= 0;
            print_heading(lines);
        }
        print_line(lines, line, line->level, ~0U);
        tree_lines__discard(lines, line);
    }
}

void tree_lines__free(struct tree_lines *lines)
{
    for (struct line *line; (line = line_list__pop(&lines->queue));)
        tree_lines__discard(lines, line);
    for (struct line *line; (line = lines->spare);) {
        lines->spare = line->next;
        buffer__free(&line->text);
        free(line);
    }
    table__free(&lines->latest, NULL);
}
