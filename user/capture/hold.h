/* The tracer's end of the audit library (agent/hold.c), which keeps a launched process from running
 * a new library before it is probed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct hold {
    int listener;
    char *library_path;
    char *setting; /* the value of HOLD_VARIABLE */
};

int hold__open(struct hold *hold, struct error *error);
/* Returns a connection and the pid that is held on it, or -1 if none is waiting. */
int hold__accept(struct hold *hold, pid_t *pid);
/* Lets the process go on. Returns false if it had not waited this long. */
bool hold__release(int connection);
/* Lets go of every process, now and later. */
void hold__close(struct hold *hold);
