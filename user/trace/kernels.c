#include "trace/kernels.h"

#include "base/units.h"
#include "symbols/demangle.h"
#include "trace/slots.h"
#include "trace/symbols.h"

#define MAX_NAME_BYTES 4096

struct kernel_handle {
    /* Libraries register tens of thousands of kernels, so a name is demangled only when used. */
    char *symbol;
    const struct kernel *kernel;
    uint64_t references;
    bool has_block;
    uint64_t block[3];
};

static struct kernel *new_kernel(struct kernel_names *names, const char *name, bool is_named)
{
    size_t size = strlen(name) + 1;
    struct kernel *kernel = arena__alloc(&names->arena, sizeof(*kernel) + size);
    kernel->is_named = is_named;
    memcpy(kernel->name, name, size);
    return kernel;
}

static const struct kernel *intern(struct kernel_names *names, const char *name, bool is_named)
{
    struct kernel *kernel = name_table__get(&names->by_name, name);
    if (kernel)
        return kernel;
    if (!bounds__take(names->bounds, BOUND_KERNELS, 1) ||
        !bounds__take(names->bounds, BOUND_NAME_BYTES, strlen(name))) {
        if (!names->other)
            names->other = new_kernel(names, "(other)", false);
        return names->other;
    }
    kernel = new_kernel(names, name, is_named);
    name_table__put(&names->by_name, kernel->name, kernel);
    return kernel;
}

static void cut_out(char *text, const char *part)
{
    char *at = strstr(text, part);
    if (at)
        memmove(at, at + strlen(part), strlen(at + strlen(part)) + 1);
}

static const struct kernel *kernel_called(struct kernel_names *names, const char *symbol)
{
    char *name = demangle(symbol, false);
    /* nvcc's stub for _Z3addPf is __device_stub__Z3addPf, and clang's is __device_stub__add. */
    if (!strncmp(name, STUB_MARK "Z", strlen(STUB_MARK "Z"))) {
        char *inner = demangle(name + strlen(STUB_MARK) - 1, false);
        if (*inner != '_') {
            free(name);
            name = inner;
        } else {
            free(inner);
        }
    }
    cut_out(name, STUB_MARK);
    /* SYCL names a kernel after a type. */
    cut_out(name, "typeinfo name for ");
    if (strlen(name) > MAX_NAME_BYTES)
        memcpy(name + MAX_NAME_BYTES - 3, "...", 4);
    const struct kernel *kernel = intern(names, name, true);
    free(name);
    return kernel;
}

static struct kernel_handle *handle_for(struct kernels *kernels, uint64_t address)
{
    struct kernel_handle *handle = table__get(&kernels->by_handle, address, 0);
    if (!handle && bounds__take(kernels->names->bounds, BOUND_HANDLES, 1)) {
        handle = xcalloc(1, sizeof(*handle));
        handle->references = 1;
        table__put(&kernels->by_handle, address, 0, handle);
    }
    return handle;
}

static void drop_symbol(struct kernels *kernels, struct kernel_handle *handle)
{
    if (handle->symbol)
        bounds__give(kernels->names->bounds, BOUND_NAME_BYTES, strlen(handle->symbol));
    free(handle->symbol);
    handle->symbol = NULL;
}

static const char *symbol_at(const struct call *call, uint64_t address)
{
    const struct symbol *symbol = process__symbol(call->process, address);
    return symbol && *symbol->name ? symbol->name : NULL;
}

/* NULL if it has no name. */
static const struct kernel *find_named(struct kernels *kernels, const struct call *call,
                                       uint64_t address)
{
    struct kernel_handle *handle = table__get(&kernels->by_handle, address, 0);
    if (handle && handle->kernel && handle->kernel->is_named)
        return handle->kernel;
    const char *symbol = handle && handle->symbol ? handle->symbol : symbol_at(call, address);
    if (!symbol)
        return NULL;
    const struct kernel *kernel = kernel_called(kernels->names, symbol);
    handle = handle_for(kernels, address);
    if (handle) {
        handle->kernel = kernel;
        drop_symbol(kernels, handle);
    }
    return kernel;
}

static bool is_output(const struct call *call, const struct api_reference *reference)
{
    return reference && (reference->param == API_RETURN_VALUE ||
                         call->probe->function->params[reference->param].direction == API_OUT);
}

void kernels__name(struct kernels *kernels, const struct call *call)
{
    uint64_t address = call__slot_or(call, API_SLOT_KERNEL, 0);
    uint64_t source = call__slot_or(call, API_SLOT_SOURCE, 0);
    struct value text = call__slot_value(call, API_SLOT_NAME);
    const struct kernel *original = source ? find_named(kernels, call, source) : NULL;
    struct kernel_handle *handle = address ? handle_for(kernels, address) : NULL;
    bool has_text = text.form == VALUE_TEXT && text.count;
    bool is_new = is_output(call, call__slot_reference(call, API_SLOT_KERNEL));
    if (!handle || (!is_new && !has_text && !original))
        return;
    drop_symbol(kernels, handle);
    if (is_new)
        *handle = (struct kernel_handle){.references = 1};
    handle->kernel = original;
    if (!has_text)
        return;
    char *symbol = xasprintf("%.*s%s", (int)text.count, text.bytes, text.is_cut ? "..." : "");
    if (bounds__take(kernels->names->bounds, BOUND_NAME_BYTES, strlen(symbol)))
        handle->symbol = symbol;
    else
        free(symbol);
}

static bool read_extent(const struct call *call, enum api_slot x, uint64_t extent[3])
{
    extent[1] = extent[2] = 1;
    for (unsigned i = 0; i < 3; i++)
        if ((!i || call__has_slot(call, x + i)) && !call__slot(call, x + i, &extent[i]))
            return false;
    return true;
}

void kernels__set_block(struct kernels *kernels, const struct call *call)
{
    struct kernel_handle *handle = handle_for(kernels, call__slot_or(call, API_SLOT_KERNEL, 0));
    if (handle)
        handle->has_block = read_extent(call, API_SLOT_BLOCK_X, handle->block);
}

static const struct kernel *find_unnamed(struct kernels *kernels, uint64_t address)
{
    struct kernel_handle *handle = address ? handle_for(kernels, address) : NULL;
    if (!handle)
        return intern(kernels->names, "(unknown)", false);
    if (!handle->kernel) {
        char *name = xasprintf("unnamed#%s", units__plain(++kernels->names->unnamed).text);
        handle->kernel = intern(kernels->names, name, false);
        free(name);
    }
    return handle->kernel;
}

/* Code from nvcc 13 passes a handle that it looked up once, but does so from the kernel's stub. */
static const struct kernel *find_by_caller(struct kernels *kernels, const struct call *call,
                                           uint64_t address)
{
    const struct symbol *caller = process__symbol(call->process, call->return_address);
    if (!caller || !caller->stub)
        return NULL;
    const struct kernel *kernel = kernel_called(kernels->names, caller->stub);
    struct kernel_handle *handle = address ? handle_for(kernels, address) : NULL;
    if (handle)
        handle->kernel = kernel;
    return kernel;
}

void kernels__describe_launch(struct kernels *kernels, const struct call *call, struct work *work)
{
    uint64_t address = call__slot_or(call, API_SLOT_KERNEL, 0);
    const struct kernel *kernel = find_named(kernels, call, address);
    if (!kernel)
        kernel = find_by_caller(kernels, call, address);
    if (!kernel && work->is_inner && work->operation)
        kernel = work->operation->kernel;
    work->kernel = kernel ? kernel : find_unnamed(kernels, address);
    work->has_grid = read_extent(call, API_SLOT_GRID_X, work->grid);
    work->has_block = read_extent(call, API_SLOT_BLOCK_X, work->block);
    work->is_grid_in_items = call__slot_holds(call, API_SLOT_GRID_IN_ITEMS, false);
    const struct kernel_handle *handle =
        work->has_block ? NULL : table__get(&kernels->by_handle, address, 0);
    if (handle && handle->has_block) {
        work->has_block = true;
        memcpy(work->block, handle->block, sizeof(work->block));
    }
}

void kernels__retain(struct kernels *kernels, uint64_t address)
{
    struct kernel_handle *handle = table__get(&kernels->by_handle, address, 0);
    if (handle)
        handle->references++;
}

static void free_handle(struct kernels *kernels, struct kernel_handle *handle)
{
    drop_symbol(kernels, handle);
    bounds__give(kernels->names->bounds, BOUND_HANDLES, 1);
    free(handle);
}

void kernels__release(struct kernels *kernels, uint64_t address)
{
    struct kernel_handle *handle = table__get(&kernels->by_handle, address, 0);
    if (handle && !--handle->references)
        free_handle(kernels, table__remove(&kernels->by_handle, address, 0));
}

void kernels__free(struct kernels *kernels)
{
    table_each (slot, &kernels->by_handle)
        free_handle(kernels, slot->value);
    table__free(&kernels->by_handle, NULL);
}

void kernel_names__free(struct kernel_names *names)
{
    name_table__free(&names->by_name, NULL);
    arena__free(&names->arena);
}
