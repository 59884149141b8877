#include "capture/library_choice.h"

#include <errno.h>
#include <unistd.h>

#include "base/diag.h"
#include "capture/device_helpers.h"
#include "symbols/mappings.h"
#include "symbols/regular_file.h"
#include "symbols/usdt.h"

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int library_file__open(const char *path, struct error *error)
{
    int fd = regular_file__open(path);
    return fd >= 0 ? fd
                   : error__set(error, fd, "cannot read %s: %s; name an ELF library or executable",
                                path, strerror(-fd));
}

static bool is_same_file(const char *path, const struct stat *status)
{
    struct stat other;
    return !stat(path, &other) && other.st_dev == status->st_dev && other.st_ino == status->st_ino;
}

/* As the process sees it: in its container, or deleted since it was loaded. */
static bool is_mapped_by(pid_t pid, const char *path)
{
    mapping_list mappings = {0};
    mappings__read(&mappings, pid);
    bool found = false;
    vec_each (mapping, &mappings)
        found |= !strcmp(mapping->path, path);
    mappings__free(&mappings);
    return found;
}

static int find_by_path(struct named_library *named, const pid_list *pids, struct error *error)
{
    char *real = realpath(named->typed, NULL);
    int failure = errno;
    if (real) {
        vec_push(&named->files, real);
        return 0;
    }
    vec_each (pid, pids) {
        char *inside = xasprintf("/proc/%d/root/%s", *pid, named->typed);
        if (!access(inside, F_OK))
            vec_push(&named->files, inside);
        else
            free(inside);
        named->was_seen |= is_mapped_by(*pid, named->typed);
    }
    if (named->files.count || named->was_seen)
        return 0;
    return error__set(error, -failure,
                      "--uprobe-lib %s: %s; check the path, or give the library's bare name",
                      named->typed, strerror(failure));
}

/* A process's own search path, where there is one, says best which copy it would load. */
static void find_by_name(struct named_library *named, const pid_list *pids, const char *search_path)
{
    char *theirs = pids->count ? procfs__getenv(pids->items[0], "LD_LIBRARY_PATH") : NULL;
    library_search(&named->files, named->typed, theirs ? theirs : search_path);
    free(theirs);
    struct stat status;
    char *here = realpath(named->typed, NULL);
    if (here && !named->files.count && !stat(here, &status) && S_ISREG(status.st_mode))
        vec_push(&named->files, here);
    else
        free(here);
}

static struct api_library *find_on_request(const struct api_catalog *catalog, const char *name)
{
    for (size_t i = 0; i < api_catalog__count(catalog); i++) {
        struct api_library *library = api_catalog__library(catalog, i);
        if (api_library__is_on_request(library) && !strcmp(api_library__name(library), name))
            return library;
    }
    return NULL;
}

int library_choice__init(struct library_choice *choice, const struct capture_settings *settings,
                         struct api_catalog *catalog, const char *library_path, struct error *error)
{
    *choice = (struct library_choice){.catalog = catalog, .detects = !settings->libraries.count};
    vec_each (typed, &settings->libraries) {
        if (!strcmp(*typed, "auto")) {
            choice->detects = true;
            continue;
        }
        struct named_library named = {.typed = *typed, .is_path = strchr(*typed, '/')};
        named.library = find_on_request(catalog, *typed);
        if (named.library && capture_settings__trace_everyone(settings))
            return error__set(
                error, -EPERM,
                "--uprobe-lib %s is for chosen processes only; add -p PID or a command", *typed);
        int result = named.is_path ? find_by_path(&named, &settings->pids, error) : 0;
        if (result)
            return result;
        if (!named.is_path && !named.library)
            find_by_name(&named, &settings->pids, library_path);
        debug(DEBUG_DISCOVER, "%s names %zu files", *typed, named.files.count);
        vec_push(&choice->named, named);
    }
    return 0;
}

void library_choice__free(struct library_choice *choice)
{
    vec_each (named, &choice->named) {
        vec_each (file, &named->files)
            free(*file);
        vec_free(&named->files);
    }
    vec_free(&choice->named);
}

/* `soname` may be NULL. */
static bool is_called_like(const struct api_library *library, const char *path, const char *soname)
{
    return api_library__matches_file(library, base_name(path)) ||
           (soname && api_library__matches_file(library, soname));
}

/* `soname` and `status` may be NULL. */
static bool names(const struct named_library *named, const char *path, const char *soname,
                  const struct stat *status)
{
    if (named->library)
        return is_called_like(named->library, path, soname);
    vec_each (file, &named->files)
        if (!strcmp(*file, path) || (status && is_same_file(*file, status)))
            return true;
    if (named->is_path)
        return !strcmp(named->typed, path);
    return library_name__matches(named->typed, base_name(path)) ||
           (soname && library_name__matches(named->typed, soname));
}

bool library_choice__suggests(const struct library_choice *choice, const char *path)
{
    vec_each (named, &choice->named)
        if (names(named, path, NULL, NULL))
            return true;
    for (size_t i = 0; choice->detects && i < api_catalog__count(choice->catalog); i++) {
        const struct api_library *library = api_catalog__library(choice->catalog, i);
        if (!api_library__is_on_request(library) &&
            api_library__matches_file(library, base_name(path)))
            return true;
    }
    return false;
}

static bool has_provider(struct elf_file *elf, const char *provider)
{
    const struct usdt_probe *probes;
    size_t count = provider ? elf_file__usdt_probes(elf, &probes) : 0;
    for (size_t i = 0; i < count; i++)
        if (!strcmp(probes[i].provider, provider))
            return true;
    return false;
}

/* Without reading the symbols. */
static bool is_plainly(struct elf_file *elf, const char *path, const struct api_library *library)
{
    return !api_library__is_on_request(library) &&
           (is_called_like(library, path, elf_file__soname(elf)) ||
            has_provider(elf, api_library__usdt_provider(library)));
}

static bool holds_library(struct elf_file *elf, const char *path, const struct api_library *library)
{
    if (is_plainly(elf, path, library))
        return true;
    const char *const *signatures = api_library__signatures(library, elf_file__is_executable(elf));
    return !api_library__is_on_request(library) && *signatures &&
           elf_file__defines_any(elf, signatures);
}

/* One pass over the symbols settles it for the many files that hold no library at all. */
static bool may_hold_any(const struct api_catalog *catalog, struct elf_file *elf, const char *path)
{
    string_list all = {0};
    bool found = false;
    for (size_t i = 0; i < api_catalog__count(catalog) && !found; i++) {
        const struct api_library *library = api_catalog__library(catalog, i);
        found = is_plainly(elf, path, library);
        for (const char *const *symbol =
                 api_library__signatures(library, elf_file__is_executable(elf));
             *symbol; symbol++)
            vec_push(&all, *symbol);
    }
    vec_push(&all, NULL);
    found = found || elf_file__defines_any(elf, all.items);
    vec_free(&all);
    return found;
}

bool library_choice__judge(struct library_choice *choice, struct elf_file *elf, const char *path,
                           const struct stat *status, struct file_verdict *verdict)
{
    *verdict = (struct file_verdict){.soname = elf_file__soname(elf) ? elf_file__soname(elf) : "",
                                     .catalog = choice->catalog};
    vec_each (named, &choice->named) {
        if (!names(named, path, elf_file__soname(elf), status))
            continue;
        named->was_seen = true;
        if (named->library)
            vec_push(&verdict->libraries, named->library);
        else
            verdict->is_named = true;
    }
    if ((verdict->is_named || choice->detects || device_helpers__include(verdict->soname)) &&
        may_hold_any(choice->catalog, elf, path)) {
        for (size_t i = 0; i < api_catalog__count(choice->catalog); i++) {
            struct api_library *library = api_catalog__library(choice->catalog, i);
            if (holds_library(elf, path, library))
                vec_push(&verdict->libraries, library);
        }
    }
    for (size_t i = 0; i < verdict->libraries.count && i < 64; i++)
        if (is_called_like(verdict->libraries.items[i], path, elf_file__soname(elf)))
            verdict->by_file_name |= UINT64_C(1) << i;
    debug(DEBUG_DISCOVER, "%s: %s, %zu described libraries", path,
          verdict->is_named ? "named" : "not named", verdict->libraries.count);
    return verdict->is_named || verdict->libraries.count;
}

bool file_verdict__is_own_file(const struct file_verdict *verdict,
                               const struct api_library *library)
{
    for (size_t i = 0; i < verdict->libraries.count && i < 64; i++)
        if (verdict->libraries.items[i] == library)
            return verdict->by_file_name >> i & 1;
    return false;
}

int library_choice__check_found(const struct library_choice *choice, struct error *error)
{
    vec_each (named, &choice->named)
        if (!named->was_seen && !named->files.count)
            return error__set(error, -ENOENT,
                              "cannot find library %s, in a process or on the library path; "
                              "give --uprobe-lib its full path",
                              named->typed);
    return 0;
}
