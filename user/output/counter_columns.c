#include "output/counter_columns.h"

#include <ctype.h>
#include <stdio.h>

static int find_counter(const struct trace_info *info, const char *name)
{
    for (unsigned i = 0; i < info->counter_count; i++)
        if (!strcmp(info->counters[i], name))
            return (int)i;
    return -1;
}

void counter_columns__choose(struct counter_columns *columns, const struct trace_info *info)
{
    *columns = (struct counter_columns){.count = info->counter_count};
    for (unsigned i = 0; i < info->counter_count; i++) {
        struct counter_column *column = &columns->columns[i];
        const char *name = info->counters[i];
        column->counter = i;
        column->divisor = !strcmp(name, "instructions") ? find_counter(info, "cycles") : -1;
        column->is_time = !strcmp(name, "task-clock") || !strcmp(name, "cpu-clock");
        if (column->divisor >= 0)
            name = "IPC";
        for (size_t at = 0; name[at] && at < sizeof(column->title.text) - 1; at++)
            column->title.text[at] = isgraph((unsigned char)name[at]) ? toupper(name[at]) : '?';
    }
}

struct short_text counter_column__cell(const struct counter_column *column, const uint64_t *counts)
{
    struct short_text cell = {"?"};
    if (!counts)
        return cell;
    uint64_t count = counts[column->counter];
    if (column->divisor < 0)
        return column->is_time ? units__time(count) : units__rounded(count);
    if (counts[column->divisor])
        snprintf(cell.text, sizeof(cell.text), "%.2f",
                 (double)count / (double)counts[column->divisor]);
    return cell;
}
