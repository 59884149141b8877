#include "capture/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#define LARGEST_FILE ((size_t)16 << 20)

char *procfs__read(struct buffer *contents, pid_t pid, const char *file)
{
    char path[128];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
    contents->size = 0;
    buffer__read_file(contents, path, LARGEST_FILE);
    return buffer__string(contents);
}

long procfs__status_number(pid_t pid, const char *field)
{
    struct buffer status = {0};
    char label[64];
    int length = snprintf(label, sizeof(label), "\n%s:", field);
    const char *line = strstr(procfs__read(&status, pid, "status"), label);
    long number = line ? strtol(line + length, NULL, 10) : -1;
    buffer__free(&status);
    return number;
}

bool procfs__main_thread_ended(pid_t pid)
{
    struct buffer status = {0};
    bool ended = strstr(procfs__read(&status, pid, "status"), "\nState:\tZ");
    buffer__free(&status);
    return ended;
}

static const char *find_variable(struct buffer *environment, const char *name)
{
    size_t length = strlen(name);
    const char *entries = buffer__string(environment);
    for (size_t at = 0; at < environment->size; at += strlen(entries + at) + 1)
        if (!strncmp(entries + at, name, length) && entries[at + length] == '=')
            return entries + at + length + 1;
    return NULL;
}

char *procfs__getenv(pid_t pid, const char *name)
{
    struct buffer environment = {0};
    procfs__read(&environment, pid, "environ");
    const char *value = find_variable(&environment, name);
    char *copy = value ? xstrdup(value) : NULL;
    buffer__free(&environment);
    return copy;
}

long procfs__rank(pid_t pid)
{
    /* Innermost launcher first: torchrun and mpirun both run inside Slurm steps. */
    static const char *const names[] = {"RANK",        "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                                        "PMI_RANK",    "MV2_COMM_WORLD_RANK",  "PALS_RANKID",
                                        "ALPS_APP_PE", "FLUX_TASK_RANK",       "SLURM_PROCID"};
    struct buffer environment = {0};
    /* With file capabilities a process may not read its own file. */
    if (pid == getpid())
        for (char **entry = environ; *entry; entry++)
            buffer__add(&environment, *entry, strlen(*entry) + 1);
    else
        procfs__read(&environment, pid, "environ");
    long rank = -1;
    for (size_t i = 0; i < ARRAY_SIZE(names) && rank < 0; i++) {
        const char *value = find_variable(&environment, names[i]);
        if (value && *value && strlen(value) < 10 && !value[strspn(value, "0123456789")])
            rank = strtol(value, NULL, 10);
    }
    buffer__free(&environment);
    return rank;
}

void procfs__list(pid_list *ids, const char *folder)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            vec_push(ids, id);
    }
    closedir(entries);
}

static bool peek_through(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    struct iovec here = {bytes, size}, there = {(void *)(uintptr_t)address, size};
    return process_vm_readv(tid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

bool procfs__peek(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    if (peek_through(pid, address, bytes, size))
        return true;
    if (errno != ESRCH)
        return false;
    char folder[64];
    snprintf(folder, sizeof(folder), "/proc/%d/task", pid);
    pid_list threads = {0};
    procfs__list(&threads, folder);
    bool read =
        threads.count && peek_through(threads.items[threads.count - 1], address, bytes, size);
    vec_free(&threads);
    return read;
}
