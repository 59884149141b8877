#include "output/counter_columns.h"

#include <ctype.h>
#include <stdio.h>

static const struct ratio {
    const char *title, *part, *whole;
} ratios[] = {
    {"IPC", "instructions", "cycles"},
    {"IPC", "instructions", "cpu-cycles"},
    {"IPC", "instructions:u", "cycles:u"},
    {"IPC", "PAPI_TOT_INS", "PAPI_TOT_CYC"},
    {"CACHE-MISS%", "cache-misses", "cache-references"},
    {"BRANCH-MISS%", "branch-misses", "branches"},
    {"BRANCH-MISS%", "branch-misses", "branch-instructions"},
    {"BRANCH-MISS%", "PAPI_BR_MSP", "PAPI_BR_INS"},
    {"L1D-MISS%", "L1-dcache-load-misses", "L1-dcache-loads"},
    {"L1D-MISS%", "PAPI_L1_DCM", "PAPI_L1_DCA"},
    {"L1D-LOAD-MISS%", "PAPI_L1_LDM", "PAPI_LD_INS"},
    {"L1I-MISS%", "L1-icache-load-misses", "L1-icache-loads"},
    {"LLC-MISS%", "LLC-load-misses", "LLC-loads"},
    {"LLC-STORE-MISS%", "LLC-store-misses", "LLC-stores"},
    {"L3-MISS%", "PAPI_L3_TCM", "PAPI_L3_TCA"},
    {"DTLB-MISS%", "dTLB-load-misses", "dTLB-loads"},
    {"ITLB-MISS%", "iTLB-load-misses", "iTLB-loads"},
};

static struct short_text title_of(const char *name, bool is_approximate)
{
    struct short_text title = {"~"};
    size_t at = is_approximate;
    for (; *name && at < sizeof(title.text) - 1; name++)
        title.text[at++] = isgraph((unsigned char)*name) ? (char)toupper(*name) : '?';
    title.text[at] = '\0';
    return title;
}

void counter_columns__choose(struct counter_columns *columns, const struct trace_info *info,
                             bool is_brief)
{
    *columns = (struct counter_columns){.count = info->counter_count,
                                        .counter_count = info->counter_count};
    for (unsigned i = 0; i < info->counter_count; i++) {
        const struct counter_recipe *recipe = &info->layout.recipes[i];
        columns->columns[i] = (struct counter_column){
            title_of(info->counters[i], recipe->is_approximate), i, -1, false, recipe->unit};
        columns->levels |= (unsigned)(recipe->unit == COUNTER_LEVEL_BYTES) << i;
    }
    for (const struct ratio *ratio = ratios; ratio < ratios + ARRAY_SIZE(ratios); ratio++) {
        int part = trace_info__counter(info, ratio->part);
        int whole = trace_info__counter(info, ratio->whole);
        bool is_ipc = !strcmp(ratio->title, "IPC");
        if (part < 0 || whole < 0 || columns->count == ARRAY_SIZE(columns->columns))
            continue;
        columns->columns[is_brief && is_ipc ? (unsigned)part : columns->count++] =
            (struct counter_column){title_of(ratio->title, false), (unsigned)part, whole, !is_ipc,
                                    COUNTER_EVENTS};
    }
}

static void add_value(struct counter_sums *sums, const struct counter_columns *columns,
                      unsigned counter, uint64_t value)
{
    if (!(columns->levels >> counter & 1))
        sums->values[counter] += value;
    else if (value > sums->values[counter])
        sums->values[counter] = value;
}

void counter_sums__add_call(struct counter_sums *sums, const struct counter_columns *columns,
                            const struct call *call, bool self_only)
{
    unsigned all = (1U << columns->counter_count) - 1;
    unsigned known = call->has_counters ? all & ~call->unknown_counters : 0;
    for (unsigned i = 0; i < columns->counter_count; i++) {
        uint64_t nested = self_only && !(columns->levels >> i & 1) ? call->nested_counters[i] : 0;
        add_value(sums, columns, i, call->counters[i] > nested ? call->counters[i] - nested : 0);
    }
    sums->known |= known;
    sums->partial |= all & ~known;
    sums->scaled |= call->scaled_counters;
}

void counter_sums__add(struct counter_sums *sums, const struct counter_columns *columns,
                       const struct counter_sums *more)
{
    for (unsigned i = 0; i < columns->counter_count; i++)
        add_value(sums, columns, i, more->values[i]);
    sums->known |= more->known;
    sums->partial |= more->partial;
    sums->scaled |= more->scaled;
}

static struct short_text spell(const struct counter_column *column, const struct counter_sums *sums)
{
    uint64_t count = sums->values[column->counter];
    if (column->divisor < 0)
        return column->unit == COUNTER_NANOSECONDS ? units__time(count)
               : column->unit == COUNTER_EVENTS    ? units__rounded(count)
                                                   : units__size(count);
    struct short_text text = {"-"};
    double whole = (double)sums->values[column->divisor];
    if (whole > 0)
        snprintf(text.text, sizeof(text.text), column->is_percentage ? "%.1f%%" : "%.2f",
                 (column->is_percentage ? 100 : 1) * (double)count / whole);
    return text;
}

struct short_text counter_column__cell(const struct counter_column *column,
                                       const struct counter_sums *sums)
{
    unsigned used = 1U << column->counter | (column->divisor < 0 ? 0 : 1U << column->divisor);
    if ((sums->known & used) != used)
        return (struct short_text){"?"};
    struct short_text number = spell(column, sums), cell;
    if (!((sums->scaled | sums->partial) & used))
        return number;
    bool is_bound = (sums->partial & used) && column->divisor < 0;
    snprintf(cell.text, sizeof(cell.text), "%c%.30s", is_bound ? '>' : '~', number.text);
    return cell;
}
