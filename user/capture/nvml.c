#include "capture/nvml.h"

#include <dlfcn.h>

#include "base/units.h"
#include "base/worker.h"

#ifdef GPUTRACE_STATIC

struct nvml *nvml__start(struct outbox *outbox)
{
    (void)outbox;
    return NULL;
}

void nvml__stop(struct nvml *nvml)
{
    (void)nvml;
}

#else

#define PATIENCE_SECONDS 2
#define MAX_GPUS 64
#define NAME_BYTES 96

struct memory {
    unsigned long long total, free, used;
};

/* Each returns 0 for success. */
struct functions {
    int (*start)(void), (*stop)(void);
    int (*count)(unsigned *count);
    int (*handle)(unsigned index, void **gpu);
    int (*name)(void *gpu, char *name, unsigned size);
    int (*memory)(void *gpu, struct memory *memory);
    const char *(*explain)(int status);
};

struct nvml {
    pthread_t thread;
    pthread_mutex_t lock;
    struct outbox *outbox; /* NULL once the thread has been left behind */
};

static void say(struct nvml *nvml, char *text)
{
    pthread_mutex_lock(&nvml->lock);
    if (nvml->outbox)
        outbox__note(nvml->outbox, "device", 0, "%s", text);
    pthread_mutex_unlock(&nvml->lock);
    free(text);
}

static bool find_functions(void *library, struct functions *found)
{
    return (found->start = dlsym(library, "nvmlInit_v2")) &&
           (found->stop = dlsym(library, "nvmlShutdown")) &&
           (found->count = dlsym(library, "nvmlDeviceGetCount_v2")) &&
           (found->handle = dlsym(library, "nvmlDeviceGetHandleByIndex_v2")) &&
           (found->name = dlsym(library, "nvmlDeviceGetName")) &&
           (found->memory = dlsym(library, "nvmlDeviceGetMemoryInfo")) &&
           (found->explain = dlsym(library, "nvmlErrorString"));
}

static char *describe(const struct functions *call, unsigned index)
{
    void *gpu;
    char name[NAME_BYTES + 1] = "";
    struct memory memory;
    int status = call->handle(index, &gpu);
    if (!status)
        status = call->name(gpu, name, NAME_BYTES);
    if (status)
        return xasprintf("NVML cannot describe GPU %u: %s", index, call->explain(status));
    status = call->memory(gpu, &memory);
    if (status)
        return xasprintf("NVML: GPU %u is %s, with unknown memory: %s", index, name,
                         call->explain(status));
    return xasprintf("NVML: GPU %u is %s, with %s of which %s is free", index, name,
                     units__size(memory.total).text, units__size(memory.free).text);
}

static void *ask(void *context)
{
    struct nvml *nvml = context;
    struct functions call;
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return NULL;
    if (!find_functions(library, &call)) {
        say(nvml, xstrdup("NVML is too old to describe the GPUs"));
        return NULL;
    }
    unsigned count = 0;
    int started = call.start(), status = started ? started : call.count(&count);
    if (status)
        say(nvml, xasprintf("NVML cannot describe the GPUs: %s", call.explain(status)));
    for (unsigned i = 0; i < count && i < MAX_GPUS; i++)
        say(nvml, describe(&call, i));
    if (!started)
        call.stop();
    return NULL;
}

struct nvml *nvml__start(struct outbox *outbox)
{
    struct nvml *nvml = xcalloc(1, sizeof(*nvml));
    nvml->outbox = outbox;
    pthread_mutex_init(&nvml->lock, NULL);
    if (thread__start(&nvml->thread, ask, nvml))
        return nvml;
    outbox__note(outbox, "device", 0, "cannot start a thread for NVML; raise ulimit -u");
    free(nvml);
    return NULL;
}

void nvml__stop(struct nvml *nvml)
{
    if (!nvml)
        return;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    if (!pthread_timedjoin_np(nvml->thread, NULL, &deadline)) {
        free(nvml);
        return;
    }
    say(nvml, xstrdup("NVML has not answered, so a GPU may be hung; see nvidia-smi and dmesg"));
    pthread_mutex_lock(&nvml->lock);
    nvml->outbox = NULL;
    pthread_mutex_unlock(&nvml->lock);
    pthread_detach(nvml->thread);
}

#endif
