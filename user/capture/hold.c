#include "capture/hold.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "capture/embedded.h"
#include "capture/procfs.h"

int hold__open(struct hold *hold, struct error *error)
{
    *hold = (struct hold){.listener = -1};
    int result = embedded_library__install(EMBEDDED_HOLD, &hold->library_path, error);
    if (result)
        return result;

    uint64_t unique = (uint64_t)getpid();
    if (getrandom(&unique, sizeof(unique), GRND_NONBLOCK) < 0)
        unique = (uint64_t)getpid();
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char *name = address.sun_path + 1;
    snprintf(name, sizeof(address.sun_path) - 1, "gputrace-hold-%" PRIx64, unique);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
    hold->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (hold->listener < 0 || bind(hold->listener, (struct sockaddr *)&address, size) ||
        listen(hold->listener, SOMAXCONN)) {
        result = error__set(error, -errno, "cannot listen on a socket: %s", strerror(errno));
        hold__close(hold);
        return result;
    }
    long filters = procfs__status_number(getpid(), "Seccomp_filters");
    hold->setting = xasprintf("%ld:%s", filters > 0 ? filters : 0, name);
    return 0;
}

int hold__accept(struct hold *hold, pid_t *pid)
{
    int connection = accept4(hold->listener, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer = {0};
    if (connection >= 0)
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    *pid = peer.pid;
    return connection;
}

bool hold__release(int connection)
{
    bool was_waiting = send(connection, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
    close(connection);
    return was_waiting;
}

void hold__close(struct hold *hold)
{
    if (hold->listener >= 0)
        close(hold->listener);
    free(hold->library_path);
    free(hold->setting);
    *hold = (struct hold){.listener = -1};
}
