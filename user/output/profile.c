/* Calls and time by call path, in the layout of rocSOLVER's profile log. */
#include "base/arena.h"
#include "base/escape.h"
#include "base/units.h"
#include "output/section.h"
#include "trace/work.h"

#define MAX_DEPTH 64
#define MAX_PATHS 200000

struct path {
    const struct probe *probe;
    const struct kernel *kernel;
    struct path *first_child, *next_sibling;
    uint64_t calls, untimed, total_ns, nested_ns;
};

struct profile {
    struct observer observer;
    struct writer *writer;
    struct path root;
    struct table paths; /* by parent, and by the names of function and kernel */
    struct arena arena;
    uint64_t left_out;
};

/* NULL past the bound. */
static struct path *path_for(struct profile *profile, const struct call *call)
{
    struct path *parent = call->parent ? path_for(profile, call->parent) : &profile->root;
    if (!parent)
        return NULL;
    const struct kernel *kernel = call->work ? call->work->kernel : NULL;
    uint64_t key = hash_text(call->probe->name) + (uintptr_t)kernel;
    struct path *path = table__get(&profile->paths, (uintptr_t)parent, key);
    if (path || profile->paths.count == MAX_PATHS)
        return path;
    path = arena__alloc(&profile->arena, sizeof(*path));
    *path = (struct path){call->probe, kernel, .next_sibling = parent->first_child};
    parent->first_child = path;
    table__put(&profile->paths, (uintptr_t)parent, key, path);
    return path;
}

static void leave(struct observer *observer, const struct call *call)
{
    struct profile *profile = (void *)observer;
    if (!call->is_shown)
        return;
    struct path *path = call->depth < MAX_DEPTH ? path_for(profile, call) : NULL;
    if (!path) {
        profile->left_out++;
        return;
    }
    path->calls++;
    path->untimed += call->end != CALL_RETURNED;
    if (call->end == CALL_RETURNED) {
        path->total_ns += call->duration_ns;
        path->nested_ns += call->nested_ns;
    }
}

static void print_path(struct buffer *out, const struct path *path)
{
    escape__name(out, path->probe->name);
    if (path->kernel) {
        buffer__char(out, '(');
        escape__name(out, path->kernel->name);
        buffer__char(out, ')');
    }
    buffer__printf(out, ": Calls: %s, Total Time: %.3f ms", units__plain(path->calls).text,
                   (double)path->total_ns / NS_PER_MS);
    if (path->nested_ns)
        buffer__printf(out, " (in nested functions: %.3f ms)", (double)path->nested_ns / NS_PER_MS);
    if (path->untimed)
        buffer__printf(out, ", %s untimed", units__plain(path->untimed).text);
    buffer__char(out, '\n');
}

static int longest_first(const void *left, const void *right)
{
    const struct path *a = *(const struct path *const *)left;
    const struct path *b = *(const struct path *const *)right;
    return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
                                      : strcmp(a->probe->name, b->probe->name);
}

static void print_children(struct writer *writer, const struct path *parent, size_t level)
{
    VEC(const struct path *) children = {0};
    for (const struct path *child = parent->first_child; child; child = child->next_sibling)
        vec_push(&children, child);
    vec_sort(&children, longest_first);
    vec_each (child, &children) {
        buffer__fill(&writer->buffer, ' ', 4 * level);
        print_path(&writer->buffer, *child);
        writer__commit(writer);
        print_children(writer, *child, level + 1);
    }
    vec_free(&children);
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    struct profile *profile = (void *)observer;
    struct buffer *out = &profile->writer->buffer;
    buffer__text(out, "------- PROFILE (host time) -------\n");
    print_children(profile->writer, &profile->root, 0);
    if (profile->left_out)
        buffer__printf(out, "(incomplete: %s calls are past %d levels or %s paths)\n",
                       units__grouped(profile->left_out).text, MAX_DEPTH,
                       units__grouped(MAX_PATHS).text);
    section__add_gaps(out, totals);
    buffer__char(out, '\n');
}

static void release(struct observer *observer)
{
    struct profile *profile = (void *)observer;
    table__free(&profile->paths, NULL);
    arena__free(&profile->arena);
    free(profile);
}

void profile__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {.leave = leave, .finish = finish, .free = release};
    struct profile profile = {.observer = {&ops}, .writer = settings->writer};
    vec_push(&audience->observers, xmemdup(&profile, sizeof(profile)));
}
