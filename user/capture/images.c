#include "capture/images.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "capture/probe_set.h"

struct known_file {
    struct stat status;
    struct probed_image *image; /* NULL if it is of no interest */
};

void images__init(struct images *images, struct session *session)
{
    *images =
        (struct images){.session = session, .watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
}

void images__free(struct images *images)
{
    vec_each (each, &images->all) {
        struct probed_image *image = *each;
        for (size_t i = 0; i < ARRAY_SIZE(image->probe_sets); i++)
            probe_set__free(image->probe_sets[i]);
        elf_file__close(image->elf);
        close(image->fd);
        vec_free(&image->verdict.libraries);
        free(image->path);
        free(image->name);
        free(image);
    }
    vec_free(&images->all);
    table__free(&images->files, free);
    if (images->watcher >= 0)
        close(images->watcher);
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool has_same_contents(const struct stat *a, const struct stat *b)
{
    return a->st_size == b->st_size && is_same_time(a->st_mtim, b->st_mtim);
}

/* Of the size, the first page with its build id, and pages from all over the rest. */
static uint64_t fingerprint(int fd)
{
    enum {
        PAGES = 256,
        PAGE = 4096
    };
    struct stat status = {0};
    fstat(fd, &status);
    uint64_t hashes[PAGES + 1] = {[PAGES] = (uint64_t)status.st_size};
    off_t step = (status.st_size / PAGES / PAGE + 1) * PAGE;
    char page[PAGE];
    for (ssize_t i = 0, size; i < PAGES && (size = pread(fd, page, PAGE, i * step)) > 0; i++)
        hashes[i] = hash_bytes(page, (size_t)size);
    return hash_bytes(hashes, sizeof(hashes));
}

/* touch and rsync change its time too. */
static void check_contents(struct probed_image *image)
{
    image->is_overwritten |= fingerprint(image->fd) != image->fingerprint;
}

static bool is_system_library(const char *name)
{
    static const char *const globs[] = {"libc.so*", "libc-*.so", "ld-*.so*", "libc.musl*"};
    for (size_t i = 0; i < ARRAY_SIZE(globs); i++)
        if (!fnmatch(globs[i], name, 0))
            return true;
    return false;
}

/* The same file under another overlay, as in two containers of one image. */
static struct probed_image *find_twin(const struct images *images, uint64_t inode)
{
    vec_each (image, &images->all)
        if (inode && (*image)->inode == inode && !(*image)->is_overwritten)
            return *image;
    return NULL;
}

static struct probed_image *adopt(struct images *images, struct probed_image found,
                                  const char *path)
{
    const char *soname = elf_file__soname(found.elf);
    char own_path[64];
    snprintf(own_path, sizeof(own_path), "/proc/self/fd/%d", found.fd);
    found.watch = inotify_add_watch(images->watcher, own_path, IN_MODIFY);
    found.fingerprint = fingerprint(found.fd);
    found.path = xstrdup(path);
    found.name = xstrdup(soname && *soname ? soname : base_name(path));
    found.is_system = is_system_library(found.name);
    struct probed_image *image = xmemdup(&found, sizeof(found));
    vec_push(&images->all, image);
    return image;
}

/* nvcc links its runtime statically unless it is told otherwise. */
static void note_hidden_runtime(struct session *session, const struct elf_file *elf,
                                const char *path)
{
    if (session->choice.detects && elf_file__is_executable(elf) && elf_file__is_stripped(elf) &&
        elf_file__has_section(elf, ".nv_fatbin"))
        outbox__note(&session->outbox, "skipped", 0,
                     "%s is a stripped CUDA program: if its runtime is linked statically, only the "
                     "driver's calls can be seen",
                     path);
}

/* Takes `fd`. */
static int inspect_new(struct images *images, int fd, const char *path, struct known_file *file,
                       struct error *error)
{
    struct session *session = images->session;
    struct probed_image found = {.fd = fd, .status = file->status};
    int result = elf_file__open(&found.elf, fd, path, error);
    if (!result)
        note_hidden_runtime(session, found.elf, path);
    if (!result &&
        library_choice__judge(&session->choice, found.elf, path, &file->status, &found.verdict)) {
        found.inode = programs__identify_file(session->programs, fd);
        file->image = find_twin(images, found.inode);
        if (!file->image) {
            file->image = adopt(images, found, path);
            return 0;
        }
    }
    vec_free(&found.verdict.libraries);
    if (!result)
        elf_file__close(found.elf);
    close(fd);
    return result;
}

/* Only an image's own file is kept open, so any other's inode number may have been reused. */
static bool is_current(const struct known_file *file, const struct stat *status)
{
    if (file->image && file->image->is_overwritten)
        return false;
    return has_same_contents(&file->status, status) &&
           is_same_time(file->status.st_ctim, status->st_ctim);
}

int images__inspect(struct images *images, int fd, const char *path, struct probed_image **image,
                    struct error *error)
{
    struct stat status = {0};
    fstat(fd, &status);
    struct known_file *file = table__get(&images->files, status.st_dev, status.st_ino);
    if (file && is_current(file, &status)) {
        close(fd);
        *image = file->image;
        return 0;
    }
    /* A change made on another machine raises no event. */
    struct stat now;
    if (file && file->image && !fstat(file->image->fd, &now) &&
        !has_same_contents(&file->image->status, &now))
        check_contents(file->image);

    file = xmemdup(&(struct known_file){.status = status}, sizeof(*file));
    free(table__put(&images->files, status.st_dev, status.st_ino, file));
    int result = inspect_new(images, fd, path, file, error);
    *image = file->image;
    return result;
}

void images__read_changes(struct images *images)
{
    /* A watch on a file reports no name, so the events are all of one size. */
    struct inotify_event event;
    while (read(images->watcher, &event, sizeof(event)) == sizeof(event))
        vec_each (image, &images->all)
            if ((*image)->watch == event.wd && (event.mask & IN_MODIFY))
                check_contents(*image);
}
