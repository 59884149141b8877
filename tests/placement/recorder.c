/* Runs generated callers against a stub that records its registers and stack, and checks that each
 * argument arrived where it was expected. Reads lines of "NAME CALLER COUNT {SIZE WORD REF}..." and
 * prints each mismatch, and then the number of functions. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_ARGUMENTS 64
#define MAX_ARGUMENT_BYTES 512
#define FLOAT_REGISTERS 8
#define STACK_WORDS 96
#define NO_WORD 0xff

#ifdef __aarch64__
#define REGISTERS 8
__asm__(".text\n.globl stub\nstub:\n"
        "sub sp, sp, #144\n"
        "stp d0, d1, [sp, #16]\n stp d2, d3, [sp, #32]\n"
        "stp d4, d5, [sp, #48]\n stp d6, d7, [sp, #64]\n"
        "stp x0, x1, [sp, #80]\n stp x2, x3, [sp, #96]\n"
        "stp x4, x5, [sp, #112]\n stp x6, x7, [sp, #128]\n"
        "str x30, [sp]\n add x0, sp, #16\n add x1, sp, #80\n add x2, sp, #144\n bl check_call\n"
        "ldr x30, [sp]\n add sp, sp, #144\n ret\n");
#else
#define REGISTERS 6
__asm__(".text\n.globl stub\nstub:\n"
        "push %r9\n push %r8\n push %rcx\n push %rdx\n push %rsi\n push %rdi\n sub $72, %rsp\n"
        "movq %xmm0, (%rsp)\n movq %xmm1, 8(%rsp)\n movq %xmm2, 16(%rsp)\n movq %xmm3, 24(%rsp)\n"
        "movq %xmm4, 32(%rsp)\n movq %xmm5, 40(%rsp)\n movq %xmm6, 48(%rsp)\n"
        "movq %xmm7, 56(%rsp)\n"
        "mov %rsp, %rdi\n lea 72(%rsp), %rsi\n lea 128(%rsp), %rdx\n call check_call\n"
        "mov 72(%rsp), %rax\n add $120, %rsp\n ret\n");
#endif

extern void (*const callers[])(void);
void check_call(const uint64_t *floats, const uint64_t *registers, const uint64_t *stack);

_Alignas(16) unsigned char arguments[MAX_ARGUMENTS][MAX_ARGUMENT_BYTES];

static const char *name;
static unsigned long count, calls;
static struct {
    unsigned long size, word, is_by_reference;
} expected[MAX_ARGUMENTS];

static int arrived(size_t index, const uint64_t *floats, const uint64_t *words)
{
    const unsigned char *argument = arguments[index];
    if (expected[index].word == NO_WORD) {
        int found = 0;
        for (int i = 0; i < FLOAT_REGISTERS; i++)
            found |= !memcmp(&floats[i], argument, sizeof(float));
        return found;
    }
    const uint64_t *word = &words[expected[index].word];
    /* A bool keeps only its lowest bit. */
    if (expected[index].size == 1 && (uint8_t)*word == 1)
        return 1;
    return !memcmp(expected[index].is_by_reference ? (const void *)*word : word, argument,
                   expected[index].size);
}

void check_call(const uint64_t *floats, const uint64_t *registers, const uint64_t *stack)
{
    uint64_t words[REGISTERS + STACK_WORDS];
    memcpy(words, registers, REGISTERS * sizeof(*words));
    memcpy(words + REGISTERS, stack, STACK_WORDS * sizeof(*words));
    for (size_t i = 0; i < count; i++)
        if (!arrived(i, floats, words))
            printf("%s: argument %zu is not in word %lu\n", name, i, expected[i].word);
    calls++;
}

/* Fresh bytes for each call, so that nothing left over from the last one can pass. */
static void fill(size_t index)
{
    static uint64_t state = 1;
    for (size_t i = 0; i < expected[index].size && i < MAX_ARGUMENT_BYTES; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        arguments[index][i] = (unsigned char)(state >> 56 | 3);
    }
}

int main(void)
{
    char line[4096];
    while (fgets(line, sizeof(line), stdin)) {
        char *at = strchr(line, ' ');
        *at++ = '\0';
        name = line;
        unsigned long caller = strtoul(at, &at, 10);
        count = strtoul(at, &at, 10);
        for (size_t i = 0; i < count; i++) {
            expected[i].size = strtoul(at, &at, 10);
            expected[i].word = strtoul(at, &at, 10);
            expected[i].is_by_reference = strtoul(at, &at, 10);
            fill(i);
        }
        callers[caller]();
    }
    printf("%lu\n", calls);
    return 0;
}
