#include "cli/commands.h"

#include <unistd.h>

#include "base/diag.h"

int command__fail(const struct error *error)
{
    diag("%s", error->text);
    return EXIT_FAILURE;
}

int command__print(struct buffer *text)
{
    struct writer writer = {.fd = STDOUT_FILENO, .name = "standard output", .buffer = *text};
    struct error error;
    *text = (struct buffer){0};
    return writer__close(&writer, &error) ? command__fail(&error) : EXIT_SUCCESS;
}
