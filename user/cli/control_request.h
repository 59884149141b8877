/* What `gputrace ctl` and a running trace say to each other: one message each way, over a socket
 * that has a name but no file. The request is "ACTION" or "ACTION VALUE", and the reply starts with
 * REPLY_DONE or REPLY_FAILED. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.h"

#define CONTROL_MESSAGE_BYTES 1100
#define REPLY_DONE '+'
#define REPLY_FAILED '-'

enum control_action {
    CONTROL_PAUSE,
    CONTROL_RESUME,
    CONTROL_DEPTH,
    CONTROL_DETAIL,
    CONTROL_CHANNEL,
    CONTROL_DEFAULTS,
    CONTROL_WRITE_PROFILE,
    CONTROL_FLUSH_PROFILE,
    CONTROL_FLUSH_RECORDING,
    CONTROL_ACTIONS,
};

extern const struct control_action_spec {
    const char *name;
    const char *value; /* what --help calls it; NULL if it takes none */
    const char *help;
} control_actions[CONTROL_ACTIONS];

struct control_request {
    enum control_action action;
    unsigned depth, channels; /* 0 for all */
    int detail;
};

int control_request__parse(struct control_request *request, const char *text, struct error *error);
/* Where the tracer with this pid listens. Returns the address's length. */
socklen_t control__address(struct sockaddr_un *address, pid_t tracer);
