#include "cli/archive.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <unistd.h>

#include "base/units.h"
#include "record/recorder.h"
#include "record/recording.h"
#include "trace/carry.h"

/* With the time that a record waits in the ring, a tracer that is killed loses under a second. */
#define CHUNK_NS (500 * NS_PER_MS)

struct archive {
    const struct invocation *invocation;
    struct destination *file;
    struct recorder *recorder;
    uint64_t flushed_ns;

    const char *stem; /* NULL unless it rotates */
    struct carry *carry;
    uint64_t part, cut_at_bytes;
    int failure;
    struct error error;
};

static char *part_path(const struct archive *archive, uint64_t part)
{
    return xasprintf("%s.%" PRIu64, archive->stem, part);
}

static bool is_part(const struct invoker *invoker, const char *path, uint64_t part)
{
    struct recording *recording = NULL;
    const struct gt_header *start;
    struct error unused;
    int fd = invoker__open(invoker, path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
    bool matches = fd >= 0 && !recording__open(&recording, fd, path, &unused) &&
                   recording__next(recording, &start, &unused) > 0 &&
                   record__number(start, TAG_PART, 0) == part;
    recording__close(recording);
    if (fd >= 0)
        close(fd);
    return matches;
}

/* -w replaces a recording, and an earlier run's parts would pass for this one's. */
static void remove_old_parts(const struct archive *archive)
{
    const struct invoker *invoker = &archive->invocation->invoker;
    const char *slash = strrchr(archive->stem, '/'), *name = slash ? slash + 1 : archive->stem;
    char *copy = xstrdup(archive->file->path);
    int fd = invoker__open(invoker, dirname(copy), O_RDONLY | O_DIRECTORY);
    free(copy);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    size_t length = strlen(name);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (strncmp(entry->d_name, name, length) != 0 || entry->d_name[length] != '.')
            continue;
        uint64_t part = strtoull(entry->d_name + length + 1, NULL, 10);
        char *path = part_path(archive, part);
        if (part > 1 && is_part(invoker, path, part))
            invoker__unlink(invoker, path);
        free(path);
    }
    if (folder)
        closedir(folder);
}

struct archive *archive__new(struct destinations *destinations)
{
    struct archive *archive = xcalloc(1, sizeof(*archive));
    archive->invocation = destinations->invocation;
    archive->file = destinations->recording;
    archive->stem = destinations->recording_path;
    destination__use(archive->file);
    archive->recorder = recorder__new(&archive->file->writer);
    if (archive->stem) {
        archive->carry = carry__new();
        remove_old_parts(archive);
    }
    return archive;
}

static void write_record(void *context, const struct gt_header *record)
{
    recorder__add(((struct archive *)context)->recorder, record);
}

static void begin_part(struct archive *archive)
{
    const struct options *options = &archive->invocation->options;
    carry__begin_part(archive->carry, ++archive->part, (struct record_sink){write_record, archive});
    recorder__flush(archive->recorder);
    /* However much is carried, a part has room for something new. */
    uint64_t least = recorder__size(archive->recorder) + options->rotate_bytes / 2;
    archive->cut_at_bytes = least > options->rotate_bytes ? least : options->rotate_bytes;
    if (options->kept_parts && archive->part > options->kept_parts) {
        char *oldest = part_path(archive, archive->part - options->kept_parts);
        invoker__unlink(&archive->invocation->invoker, oldest);
        free(oldest);
    }
}

static void rotate(struct archive *archive)
{
    struct destination *file = archive->file;
    carry__cut(archive->carry, (struct record_sink){write_record, archive});
    recorder__free(archive->recorder);
    archive->recorder = NULL;
    archive->failure = writer__close(&file->writer, &archive->error);
    if (!archive->failure)
        archive->failure =
            destination__open_file(file, &archive->invocation->invoker,
                                   part_path(archive, archive->part + 1), &archive->error);
    if (!archive->failure)
        archive->failure = destination__claim(file, &archive->invocation->invoker, &archive->error);
    if (archive->failure)
        return;
    destination__use(file);
    archive->recorder = recorder__new(&file->writer);
    begin_part(archive);
}

void archive__take(struct archive *archive, const struct gt_header *record)
{
    if (archive->part && archive->recorder &&
        recorder__size(archive->recorder) >= archive->cut_at_bytes)
        rotate(archive);
    if (archive->failure)
        return;
    if (archive->carry)
        carry__take(archive->carry, record);
    if (archive->carry && record->kind == RECORD_START)
        begin_part(archive);
    else
        recorder__add(archive->recorder, record);
}

bool archive__flush(struct archive *archive, bool at_once)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (archive->recorder && (at_once || now_ns - archive->flushed_ns >= CHUNK_NS)) {
        recorder__flush(archive->recorder);
        archive->flushed_ns = now_ns;
    }
    return !archive->failure && !archive->file->writer.failure;
}

int archive__close(struct archive *archive, struct error *error)
{
    int result = archive->failure;
    if (result)
        *error = archive->error;
    recorder__free(archive->recorder);
    carry__free(archive->carry);
    free(archive);
    return result;
}
