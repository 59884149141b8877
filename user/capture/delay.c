#include "capture/delay.h"

#include "base/alloc.h"
#include "base/units.h"

#define SPAN_NS (10 * NS_PER_MS)
#define WEIGHING_NS (40 * NS_PER_MS)
#define FORGOTTEN_NS (10 * NS_PER_S)

struct delayed_process {
    uint32_t pid, first_tid;
    bool has_several; /* threads that pay */
    uint64_t span_start_ns, paid_ns;
    double serial_share; /* of what its threads pay together, how much delays it */
    uint64_t cpu_ns, weighed_ns;
};

static struct delayed_process *process_for(struct delay *delay, const struct gt_header *record)
{
    struct delayed_process *process = table__get(&delay->processes, record->pid, 0);
    if (!process) {
        process = xcalloc(1, sizeof(*process));
        *process = (struct delayed_process){.pid = record->pid, .first_tid = record->tid};
        table__put(&delay->processes, record->pid, 0, process);
    }
    return process;
}

static void begin_span(struct delay *delay, uint64_t time_ns)
{
    delay->earlier_ns += delay->span_most_ns;
    delay->span_most_ns = 0;
    delay->span_start_ns = time_ns;
    for (size_t i = 0; i < ARRAY_SIZE(delay->threads); i++)
        delay->threads[i].paid_ns = 0;
}

void delay__add(struct delay *delay, const struct gt_header *record, uint64_t cost_ns)
{
    if (record->time_ns >= delay->span_start_ns + SPAN_NS)
        begin_span(delay, record->time_ns);
    struct delayed_thread *thread = &delay->threads[record->tid % ARRAY_SIZE(delay->threads)];
    if (!thread->process || thread->process->pid != record->pid)
        thread->process = process_for(delay, record);
    struct delayed_process *process = thread->process;
    if (process->span_start_ns != delay->span_start_ns)
        process->paid_ns = 0;
    process->span_start_ns = delay->span_start_ns;
    process->has_several |= record->tid != process->first_tid;
    process->paid_ns += cost_ns;
    thread->paid_ns += cost_ns;

    uint64_t in_turn_ns = (uint64_t)((double)process->paid_ns * process->serial_share);
    uint64_t most_ns = in_turn_ns > thread->paid_ns ? in_turn_ns : thread->paid_ns;
    if (most_ns > delay->span_most_ns)
        delay->span_most_ns = most_ns;
}

/* With several CPUs busy, the threads share the cost out. With less than one, they mostly sleep,
 * and as far as they do are taken to sleep side by side. */
static void weigh(struct delayed_process *process, uint64_t now_ns, uint64_t cpu_ns)
{
    if (process->cpu_ns && cpu_ns >= process->cpu_ns) {
        double cpus = (double)(cpu_ns - process->cpu_ns) / (double)(now_ns - process->weighed_ns);
        process->serial_share = cpus > 1 ? 1 / cpus : cpus;
    }
    process->cpu_ns = cpu_ns;
    process->weighed_ns = now_ns;
}

void delay__weigh(struct delay *delay, uint64_t now_ns, cpu_clock *read_clock)
{
    if (now_ns - delay->weighed_ns < WEIGHING_NS)
        return;
    delay->weighed_ns = now_ns;
    VEC(uint32_t) quiet = {0};
    table_each (slot, &delay->processes) {
        struct delayed_process *process = slot->value;
        if (process->span_start_ns + FORGOTTEN_NS < now_ns)
            vec_push(&quiet, process->pid);
        else if (process->has_several)
            weigh(process, now_ns, read_clock((pid_t)process->pid));
    }
    vec_each (pid, &quiet)
        free(table__remove(&delay->processes, *pid, 0));
    for (size_t i = 0; quiet.count && i < ARRAY_SIZE(delay->threads); i++)
        delay->threads[i].process = NULL;
    vec_free(&quiet);
}

void delay__free(struct delay *delay)
{
    table__free(&delay->processes, free);
}
