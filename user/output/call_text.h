/* A call as people read it: name(argument=value, ...) = result. Safe to print on a terminal. */
#pragma once

#include "base/table.h"
#include "trace/value.h"

/* Handles are shown as "queue#1", numbered in each process by their address. */
struct handle_names {
    struct table processes;
};

void handle_names__forget(struct handle_names *names, const struct process *process);
void handle_names__free(struct handle_names *names);

void call_text__add(struct buffer *out, const struct call *call, struct handle_names *names);
/* How a failed call failed, in a word or two. */
void call_text__add_failure(struct buffer *out, const struct call *call);
/* A VALUE_TEXT in quotes, with "..." if not all of it is shown. */
void call_text__add_quoted(struct buffer *out, const struct value *text);
