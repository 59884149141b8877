#include "base/version.h"
#include "cli/commands.h"
#include "cli/option_table.h"

static const char usage[] =
    "gputrace shows the calls that programs make to GPU runtimes and solvers.\n"
    "\n"
    "Usage:\n"
    "  gputrace [OPTIONS] -p PID            attach to a running process\n"
    "  gputrace [OPTIONS] [--] COMMAND...   launch a command, and trace all its descendants\n"
    "  gputrace [OPTIONS] --uprobe-lib LIB  trace every process that uses a library\n"
    "  gputrace report [OPTIONS] FILE       replay a recording\n"
    "  gputrace list [OPTIONS]              show what would be probed\n"
    "  gputrace doctor                      check what this machine allows\n";

static const char examples[] =
    "\n"
    "Examples:\n"
    "  sudo gputrace -p 4121                     watch a job; Ctrl-C prints the summary\n"
    "  sudo gputrace -c -d 10s -p 4121           where do ten seconds go?\n"
    "  sudo gputrace --errors -- ./app           which calls fail?\n"
    "  sudo gputrace --uprobe-lib libze_loader.so\n"
    "  sudo gputrace -w run.gputrace -- ./app && gputrace report --min-duration 1ms run.gputrace\n";

int command__help(const struct invocation *invocation)
{
    (void)invocation;
    struct buffer text = {0};
    buffer__text(&text, usage);
    for (const struct option_spec *spec = option_table; spec->name; spec++) {
        if (spec->heading)
            buffer__printf(&text, "\n%s:\n", spec->heading);
        char letter[] = {'-', spec->letter, ',', '\0'};
        char *form = xasprintf("%s --%s %s", spec->letter ? letter : "   ", spec->name,
                               spec->value ? spec->value : "");
        buffer__printf(&text, "  %-28s  %s\n", form, spec->help);
        free(form);
    }
    buffer__text(&text, examples);
    return command__print(&text);
}

int command__version(const struct invocation *invocation)
{
    (void)invocation;
    struct buffer text = {0};
    buffer__text(&text, "gputrace " GPUTRACE_VERSION "\n");
    return command__print(&text);
}
