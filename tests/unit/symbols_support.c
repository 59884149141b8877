#include "symbols_support.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"

const char *symbols_fixture(const char *format, ...)
{
    static char path[2 * PATH_MAX];
    char program[PATH_MAX] = "", name[NAME_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof(name), format, arguments);
    va_end(arguments);
    assert_true(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0);
    snprintf(path, sizeof(path), "%s/fixtures/symbols/%s", dirname(dirname(dirname(program))),
             name);
    return path;
}

struct image *open_image(const char *path)
{
    struct image *image;
    struct error error;
    if (image__open(&image, open(path, O_RDONLY | O_CLOEXEC), path, "", &error))
        fail_msg("%s", error.text);
    return image;
}

const struct elf_function *function_named(struct image *image, const char *name)
{
    const struct elf_function *functions;
    size_t count;
    struct error error;
    assert_int_equal(elf_file__functions(image->elf, &functions, &count, &error), 0);
    for (size_t i = 0; i < count; i++)
        if (!strcmp(functions[i].symbol, name))
            return &functions[i];
    fail_msg("%s has no %s", image->path, name);
    abort();
}

line_list command_lines(const char *format, ...)
{
    char *command, *line = NULL;
    va_list arguments;
    va_start(arguments, format);
    assert_true(vasprintf(&command, format, arguments) > 0);
    va_end(arguments);
    FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c): the tests' own commands */
    line_list lines = {0};
    for (size_t capacity = 0; getline(&line, &capacity, output) > 0;)
        vec_push(&lines, xstrndup(line, strcspn(line, "\n")));
    if (pclose(output))
        fail_msg("failed: %s", command);
    free(line);
    free(command);
    return lines;
}

void free_lines(line_list *lines)
{
    vec_each (line, lines)
        free(*line);
    vec_free(lines);
}

uint64_t label_address(const char *path, const char *label)
{
    line_list lines =
        command_lines("readelf -sW '%s' | awk '$NF == \"%s\" { print $2 }'", path, label);
    if (!lines.count)
        fail_msg("%s has no %s", path, label);
    uint64_t address = lines.count ? strtoull(lines.items[0], NULL, 16) : 0;
    free_lines(&lines);
    return address;
}

/* The file holds the call's number, its six arguments, the stack pointer and the pc. */
static bool is_in_read(struct blocked_process *process)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/task/%ld/syscall", process->pid, process->report.thread);
    struct buffer text = {0};
    assert_int_equal(buffer__read_file(&text, path, 4096), 0);
    uint64_t fields[9];
    char *at = buffer__string(&text);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        fields[i] = strtoull(at, &at, 0);
    buffer__free(&text);
    process->sp = fields[7];
    process->pc = fields[8];
    return fields[0] == SYS_read && process->pc;
}

struct blocked_process start_blocked(const char *path, const char *mode)
{
    int input[2], output[2];
    assert_int_equal(pipe2(input, O_CLOEXEC), 0);
    assert_int_equal(pipe2(output, O_CLOEXEC), 0);
    struct blocked_process process = {.pid = fork(), .input = input[1]};
    if (!process.pid) {
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        execl(path, path, mode, NULL);
        _exit(127);
    }
    close(input[0]);
    close(output[1]);
    assert_int_equal(read(output[0], &process.report, sizeof(process.report)),
                     sizeof(process.report));
    close(output[0]);
    while (!is_in_read(&process))
        usleep(1000);
    return process;
}

void finish_blocked(struct blocked_process *process)
{
    int status;
    close(process->input);
    assert_int_equal(waitpid(process->pid, &status, 0), process->pid);
    assert_int_equal(status, 0);
}
