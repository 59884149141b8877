#include "api/builtins.h"

#include "base/alloc.h"

/* The assembler embeds the files, so a cross build needs no tool that runs on the host. */
#define EMBED(file) ".incbin \"user/api/defs/" file "\"\n"
#define LABEL(name) ".hidden " name "\n" name ":\n"
#define LINEAR_ALGEBRA EMBED("linear_algebra.api")
#define NOTHING ""

/* clang-format off */
#define BUILTIN(name, shared_rules)                                  \
    __asm__(".pushsection .rodata\n"                                 \
            LABEL("api_text_" #name) EMBED(#name ".gen.api")         \
            shared_rules                                             \
            LABEL("api_overlay_" #name) EMBED(#name ".api")          \
            LABEL("api_end_" #name) ".byte 0\n"                      \
            ".popsection");                                          \
    extern const char api_text_##name[], api_overlay_##name[], api_end_##name[];
#define HAND_KEPT(name)                                              \
    __asm__(".pushsection .rodata\n"                                 \
            LABEL("api_text_" #name) EMBED(#name ".api")             \
            LABEL("api_end_" #name) ".byte 0\n"                      \
            ".popsection");                                          \
    extern const char api_text_##name[], api_end_##name[];
/* The libraries that are too small to need a generated file. */
#define ALL_HAND_KEPT \
    HAND_KEPT(charm) HAND_KEPT(malloc) HAND_KEPT(markers) HAND_KEPT(nvtx) HAND_KEPT(papi) \
    HAND_KEPT(roctx)
/* clang-format on */
#include "api_builtins.inc"
ALL_HAND_KEPT
HAND_KEPT(mkl)
#undef BUILTIN
#undef HAND_KEPT

const struct api_builtin api_builtins[] = {
#define BUILTIN(name, shared_rules) {#name, api_text_##name, api_overlay_##name, api_end_##name},
#define HAND_KEPT(name) {#name, api_text_##name, api_text_##name, api_end_##name},
    HAND_KEPT(mkl)          /* first, since it corrects lapack */
#include "api_builtins.inc" /* NOLINT(readability-duplicate-include): the list is used twice */
    ALL_HAND_KEPT};

const size_t api_builtin_count = ARRAY_SIZE(api_builtins);
