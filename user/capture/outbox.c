#include "capture/outbox.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"

void outbox__init(struct outbox *outbox)
{
    *outbox = (struct outbox){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void outbox__free(struct outbox *outbox)
{
    buffer__free(&outbox->records);
}

void outbox__post(struct outbox *outbox, struct buffer *record)
{
    pthread_mutex_lock(&outbox->lock);
    buffer__add(&outbox->records, record->bytes, record->size);
    outbox->has_records = true;
    pthread_mutex_unlock(&outbox->lock);
    buffer__free(record);
}

void outbox__deliver(struct outbox *outbox, struct record_sink sink)
{
    /* Taken out first: the sink can block on its output, and posting must not. */
    pthread_mutex_lock(&outbox->lock);
    struct buffer records = outbox->records;
    outbox->records = (struct buffer){0};
    outbox->has_records = false;
    pthread_mutex_unlock(&outbox->lock);
    record_sink__give(sink, records.bytes, records.size);
    buffer__free(&records);
}

static void begin_note(struct buffer *record, const char *kind, pid_t pid, uint64_t time_ns,
                       const char *text)
{
    record__begin(record, RECORD_NOTE, time_ns, (uint32_t)pid);
    record__add_text(record, TAG_KIND, kind);
    record__add_text(record, TAG_TEXT, text);
}

void outbox__note(struct outbox *outbox, const char *kind, pid_t pid, const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    struct buffer record = {0};
    begin_note(&record, kind, pid, clock_ns(CLOCK_MONOTONIC), text);
    outbox__post(outbox, &record);
}

void outbox__window(struct outbox *outbox, pid_t pid, const char *library, uint64_t start_ns,
                    uint64_t end_ns)
{
    uint64_t duration = end_ns > start_ns ? end_ns - start_ns : 0;
    char *text = xasprintf("pid %d had %s unprobed for %s: any calls in that window were missed",
                           pid, library, units__time(duration).text);
    struct buffer record = {0};
    begin_note(&record, "window", pid, start_ns, text);
    record__add_number(&record, TAG_DURATION_NS, duration);
    outbox__post(outbox, &record);
    free(text);
}
