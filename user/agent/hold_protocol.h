/* Between the audit library and the tracer. A process that has mapped new code connects to an
 * abstract socket, and goes on when it reads a byte or the connection closes. */
#pragma once

/* "FILTERS:SOCKET": how many seccomp filters the command started with, and the socket's name. */
#define HOLD_VARIABLE "GPUTRACE_HOLD"
/* If the tracer is stopped or stuck, the process goes on and never asks again. */
#define HOLD_TIMEOUT_SECONDS 30
/* With any audit library, glibc sizes static TLS before it loads a program's libraries, so theirs
 * must fit in the spare part. The tracer adds this much; past it, the program starts again unheld.
 */
#define HOLD_EXTRA_TLS_BYTES 4096
