/* Between the audit library and the tracer. A process that has mapped new code connects to an
 * abstract socket, and goes on when it reads a byte or the connection closes. */
#pragma once

/* "FILTERS:SOCKET": how many seccomp filters the command started with, and the socket's name. */
#define HOLD_VARIABLE "GPUTRACE_HOLD"
/* If the tracer is stopped or stuck, the process goes on and never asks again. */
#define HOLD_TIMEOUT_SECONDS 30
