/* An LD_AUDIT library that holds a process between mapping a library and running its constructors,
 * until the tracer has put its probes on. It uses no libc, so it loads no second copy of one, and
 * it hooks no symbol, so it is on no call's path. */
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "agent/hold_protocol.h"

static struct sockaddr_un tracer = {.sun_family = AF_UNIX};
static size_t tracer_name_length;
static unsigned initial_filters;
static bool has_new_code, has_started;
static char **arguments, **variables;
static size_t static_tls_bytes;

static long system_call(long number, long a, long b, long c, long d, long e)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
    return x0;
#endif
}

static const char *after_prefix(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (*text != *prefix)
            return NULL;
    return text;
}

static const char *parse_number(const char *text, unsigned *number)
{
    for (*number = 0; *text >= '0' && *text <= '9'; text++)
        *number = *number * 10 + (unsigned)(*text - '0');
    return text;
}

__attribute__((constructor)) static void find_tracer(int argc, char **argv, char **environment)
{
    (void)argc;
    arguments = argv;
    variables = environment;
    for (; environment && *environment && !tracer_name_length; environment++) {
        const char *name = after_prefix(*environment, HOLD_VARIABLE "=");
        name = name ? after_prefix(parse_number(name, &initial_filters), ":") : NULL;
        while (name && *name && tracer_name_length < sizeof(tracer.sun_path) - 1)
            tracer.sun_path[++tracer_name_length] = *name++;
    }
}

/* A sandbox that the program set up itself may punish a socket with death. This asks with only
 * the system calls that loading a library takes anyway. */
static bool has_own_sandbox(void)
{
    static char status[16384];
    long fd = system_call(SYS_openat, AT_FDCWD, (long)"/proc/thread-self/status",
                          O_RDONLY | O_CLOEXEC, 0, 0);
    if (fd < 0)
        return true;
    long size = system_call(SYS_read, fd, (long)status, sizeof(status) - 1, 0, 0);
    system_call(SYS_close, fd, 0, 0, 0, 0);
    unsigned filters = 0;
    for (long at = 0; at < size; at++) {
        const char *count = after_prefix(status + at, "\nSeccomp_filters:\t");
        if (count)
            parse_number(count, &filters);
    }
    return filters > initial_filters;
}

/* False if there is no use in asking again. */
static bool wait_for_tracer(void)
{
    long fd = system_call(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, 0, 0);
    if (fd < 0)
        return true;
    long address_size = (long)(offsetof(struct sockaddr_un, sun_path) + 1 + tracer_name_length);
    long result = system_call(SYS_connect, fd, (long)&tracer, address_size, 0, 0);
    if (result == 0) {
        struct pollfd answer = {.fd = (int)fd, .events = POLLIN};
        struct timespec left = {.tv_sec = HOLD_TIMEOUT_SECONDS};
        do
            result = system_call(SYS_ppoll, (long)&answer, 1, (long)&left, 0, 0);
        while (result == -EINTR);
    }
    system_call(SYS_close, fd, 0, 0, 0, 0);
    return result > 0 || result == -EAGAIN;
}

static bool needs_static_tls(const struct link_map *map)
{
    for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_STATIC_TLS))
            return true;
    return false;
}

static size_t tls_bytes_of(const char *path)
{
    static union {
        ElfW(Ehdr) header;
        char bytes[4096];
    } start;
    long fd = system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0, 0);
    long size = system_call(SYS_read, fd, (long)&start, sizeof(start), 0, 0);
    system_call(SYS_close, fd, 0, 0, 0, 0);
    for (size_t i = 0, at = start.header.e_phoff;
         size > 0 && i < start.header.e_phnum && at + sizeof(ElfW(Phdr)) <= (size_t)size;
         i++, at += sizeof(ElfW(Phdr))) {
        const ElfW(Phdr) *segment = (const void *)(start.bytes + at);
        if (segment->p_type == PT_TLS) /* the spare part is not aligned beyond a cache line */
            return segment->p_align > 64 ? HOLD_EXTRA_TLS_BYTES + 1 : segment->p_memsz;
    }
    return 0;
}

static unsigned long auxiliary_value(unsigned long type)
{
    char **end = variables;
    while (*end)
        end++;
    for (const unsigned long *entry = (const void *)(end + 1); entry[0] != AT_NULL; entry += 2)
        if (entry[0] == type)
            return entry[1];
    return 0;
}

/* The name that it was started by, unless that is a script's. */
static const char *own_program(void)
{
    static char path[4096];
    static struct stat named, running;
    const char *name = (const char *)auxiliary_value(AT_EXECFN), *self = "/proc/self/exe";
    if (!system_call(SYS_newfstatat, AT_FDCWD, (long)name, (long)&named, 0, 0) &&
        !system_call(SYS_newfstatat, AT_FDCWD, (long)self, (long)&running, 0, 0) &&
        named.st_dev == running.st_dev && named.st_ino == running.st_ino)
        return name;
    system_call(SYS_readlinkat, AT_FDCWD, (long)self, (long)path, sizeof(path) - 1, 0);
    return path;
}

/* None of the program has run yet. With a list of audit libraries, the user's own has the same
 * effect as this one, so there is nothing to gain. */
static void start_again_unheld(void)
{
    const char *program = own_program();
    for (char **entry = variables; *entry && auxiliary_value(AT_BASE); entry++) {
        const char *list = after_prefix(*entry, "LD_AUDIT=");
        while (list && *list && *list != ':')
            list++;
        if (!list || *list)
            continue;
        char *kept = *entry;
        *entry = variables[0];
        system_call(SYS_execve, (long)program, (long)arguments, (long)(variables + 1), 0, 0);
        *entry = kept;
    }
}

/* link.h fixes these parameters. */
/* NOLINTBEGIN(readability-non-const-parameter,readability-inconsistent-declaration-parameter-name)
 */
unsigned la_version(unsigned version)
{
    /* Nothing here differs between versions. */
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

unsigned la_objopen(struct link_map *map, Lmid_t namespace, uintptr_t *cookie)
{
    (void)namespace;
    (void)cookie;
    has_new_code = true;
    if (!has_started && variables && *map->l_name && needs_static_tls(map)) {
        static_tls_bytes += tls_bytes_of(map->l_name);
        if (static_tls_bytes > HOLD_EXTRA_TLS_BYTES)
            start_again_unheld();
    }
    return 0;
}

void la_activity(uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    if (flag != LA_ACT_CONSISTENT || !has_new_code)
        return;
    has_new_code = false;
    has_started = true;
    if (tracer_name_length && !has_own_sandbox() && !wait_for_tracer())
        tracer_name_length = 0;
}
/* NOLINTEND(readability-non-const-parameter,readability-inconsistent-declaration-parameter-name) */
