#include "cli/control_request.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/option_table.h"

/* Those with a value take what the option of the same name does. */
const struct control_action_spec control_actions[] = {
    [CONTROL_PAUSE] = {"pause", NULL, "record no calls until resumed"},
    [CONTROL_RESUME] = {"resume", NULL, "record calls again"},
    [CONTROL_DEPTH] = {"depth", "N|all", "change --depth"},
    [CONTROL_DETAIL] = {"detail", "1|2|3", "change --detail"},
    [CONTROL_CHANNEL] = {"channel", "LIST|all", "change --channel"},
    [CONTROL_DEFAULTS] = {"defaults", NULL,
                          "go back to the depth, detail and channels of the start"},
    [CONTROL_WRITE_PROFILE] = {"write-profile", NULL, "print the summary and the profile so far"},
    [CONTROL_FLUSH_PROFILE] = {"flush-profile", NULL, "print them, and start them afresh"},
    [CONTROL_FLUSH_RECORDING] = {"flush-recording", NULL, "write out the recording so far"},
};

static int take_value(struct control_request *request, const char *value, struct error *error)
{
    const char *name = control_actions[request->action].name;
    if (request->action != CONTROL_DETAIL && !strcmp(value, "all"))
        return 0;
    struct options options = {0};
    if (option_table__find(name)->take(&options, value, error))
        return error__set(error, -EINVAL, "%s '%s': %s", name, value, error->text);
    request->depth = options.shown.depth;
    request->detail = options.capture.filter.detail;
    request->channels = options.capture.filter.channels;
    return 0;
}

int control_request__parse(struct control_request *request, const char *text, struct error *error)
{
    size_t length = strcspn(text, " ");
    for (int action = 0; action < CONTROL_ACTIONS; action++) {
        const struct control_action_spec *spec = &control_actions[action];
        if (strlen(spec->name) != length || strncmp(spec->name, text, length) != 0)
            continue;
        *request = (struct control_request){.action = (enum control_action)action};
        if (!spec->value != !text[length])
            return error__set(error, -EINVAL, "%s takes %s", spec->name,
                              spec->value ? spec->value : "no value");
        return spec->value ? take_value(request, text + length + 1, error) : 0;
    }
    error__format(error, "'%.*s' is no action; there are %s", (int)length, text,
                  control_actions[0].name);
    for (int action = 1; action < CONTROL_ACTIONS; action++)
        error__format(error, "%s, %s", error->text, control_actions[action].name);
    return -EINVAL;
}

socklen_t control__address(struct sockaddr_un *address, pid_t tracer)
{
    /* Containers can share these names and not their pids. */
    struct stat pid_namespace = {0};
    stat("/proc/self/ns/pid", &pid_namespace);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "gputrace/%lu/%d",
                          (unsigned long)pid_namespace.st_ino, tracer);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}
