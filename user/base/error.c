#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void error__format(struct error *error, const char *format, ...)
{
    /* Through a copy, so that a caller can wrap the text that is already there. */
    struct error formatted;
    int saved_errno = errno;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(formatted.text, sizeof(formatted.text), format, arguments);
    va_end(arguments);
    *error = formatted;
    errno = saved_errno;
}
