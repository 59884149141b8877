#include "api/placement.h"

#define WORD_BYTES 8
#define FLOAT_REGISTERS 8
#define MAX_REGISTER_STRUCT_BYTES 16
#define MAX_FLOAT_AGGREGATE_BYTES 32

struct allocator {
    unsigned register_limit;
    unsigned registers, floats, stack_words;
};

/* What a small struct is made of. Bit N is about its word N. */
struct makeup {
    unsigned integer_words, float_words;
    unsigned float_count, float_sizes;
    bool is_misaligned;
};

static unsigned words_of(const struct api_type *type)
{
    return (type->size + WORD_BYTES - 1) / WORD_BYTES;
}

static void survey(struct makeup *makeup, const struct api_type *type, uint32_t offset)
{
    if (type->kind == API_STRUCT) {
        for (size_t i = 0; i < type->field_count; i++)
            survey(makeup, type->fields[i].type, offset + type->fields[i].offset);
        return;
    }
    if (type->kind == API_ARRAY) {
        for (uint32_t at = 0; at < type->size; at += type->element->size)
            survey(makeup, type->element, offset + at);
        return;
    }
    makeup->is_misaligned |= offset % type->size != 0;
    if (type->kind == API_FLOAT) {
        makeup->float_words |= 1U << offset / WORD_BYTES;
        makeup->float_count++;
        makeup->float_sizes |= type->size;
    } else {
        makeup->integer_words |= 1U << offset / WORD_BYTES;
    }
}

static struct api_place in_registers(struct allocator *allocator, unsigned words)
{
    allocator->registers += words;
    return (struct api_place){allocator->registers - words, words, false};
}

static struct api_place on_stack(struct allocator *allocator, unsigned words)
{
    allocator->stack_words += words;
    return (struct api_place){allocator->register_limit + allocator->stack_words - words, words,
                              false};
}

/* False if the type goes in memory. Bytes that no member describes count as integers. */
static bool classify_x86_64(const struct api_type *type, unsigned *integers, unsigned *floats)
{
    struct makeup makeup = {0};
    if (type->size > MAX_REGISTER_STRUCT_BYTES)
        return false;
    survey(&makeup, type, 0);
    *floats = (unsigned)__builtin_popcount(makeup.float_words & ~makeup.integer_words);
    *integers = words_of(type) - *floats;
    return !makeup.is_misaligned;
}

static struct api_place place_x86_64(struct allocator *allocator, const struct api_type *type)
{
    unsigned integers, floats;
    if (!classify_x86_64(type, &integers, &floats) ||
        allocator->registers + integers > allocator->register_limit ||
        allocator->floats + floats > FLOAT_REGISTERS)
        return on_stack(allocator, words_of(type));
    allocator->floats += floats;
    struct api_place place = in_registers(allocator, integers);
    return floats ? (struct api_place){0} : place;
}

/* The members of a float, or of a struct of up to four floats of one size. Otherwise 0. */
static unsigned homogeneous_floats(const struct api_type *type)
{
    struct makeup makeup = {0};
    if (type->size <= MAX_FLOAT_AGGREGATE_BYTES)
        survey(&makeup, type, 0);
    return makeup.float_count <= 4 && makeup.float_count * makeup.float_sizes == type->size &&
                   !makeup.integer_words
               ? makeup.float_count
               : 0;
}

/* Once an argument has gone to the stack, later ones do not use the registers that it left. */
static struct api_place place_arm64(struct allocator *allocator, const struct api_type *type)
{
    unsigned floats = homogeneous_floats(type);
    if (floats) {
        allocator->floats += floats;
        return allocator->floats <= FLOAT_REGISTERS ? (struct api_place){0}
                                                    : on_stack(allocator, words_of(type));
    }
    bool is_by_reference = type->size > MAX_REGISTER_STRUCT_BYTES;
    unsigned words = is_by_reference ? 1 : words_of(type);
    struct api_place place = in_registers(allocator, words);
    if (allocator->registers > allocator->register_limit)
        place = on_stack(allocator, words);
    place.is_by_reference = is_by_reference;
    return place;
}

void api_function__place(const struct api_function *function, enum api_architecture architecture,
                         struct api_place places[API_MAX_PARAMS])
{
    static const struct api_type pointer = {.kind = API_ADDRESS, .size = WORD_BYTES};
    struct allocator allocator = {.register_limit = architecture == API_ARM64 ? 8 : 6};
    unsigned integers, floats;
    /* A hidden first argument says where a big result goes; arm64 has a register for that. */
    if (architecture == API_X86_64 && function->returns->kind == API_STRUCT &&
        !classify_x86_64(function->returns, &integers, &floats))
        allocator.registers = 1;
    for (size_t i = 0; i < function->param_count; i++) {
        const struct api_param *param = &function->params[i];
        const struct api_type *type = param->direction == API_BY_VALUE ? param->type : &pointer;
        places[i] = architecture == API_ARM64 ? place_arm64(&allocator, type)
                                              : place_x86_64(&allocator, type);
    }
}
