/* An OpenCL layer that reports when each kernel and copy ran. It turns profiling on for every
 * queue, hides that from the program, and reads each command's times in a completion callback, so
 * it waits for nothing and holds no reference. It calls the next layer and never the loader, so its
 * own calls are in no trace. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdbool.h>

/* The next layer's functions. */
extern cl_icd_dispatch next;

void layer_queues__hook(cl_icd_dispatch *hooks);
/* The device of a queue whose commands can be timed, or NULL. */
cl_device_id layer_queues__device(cl_command_queue queue);

void layer_commands__hook(cl_icd_dispatch *hooks);

/* Answers a clGet*Info call. */
cl_int layer__answer(const void *answer, size_t size, size_t room, void *value, size_t *size_out);

/* A function that the loader lacks stays missing. */
#define HOOK(hooks, function, hook) ((hooks)->function = next.function ? (hook) : NULL)
