#include "api/builtins.h"

#include "base/alloc.h"

/* The assembler embeds the files, so a cross build needs no tool that runs on the host. */
#define BUILTIN(name)                                                                \
    __asm__(".pushsection .rodata\n"                                                 \
            ".hidden api_text_" #name ", api_overlay_" #name ", api_end_" #name "\n" \
            "api_text_" #name ":\n"                                                  \
            ".incbin \"user/api/defs/" #name ".gen.api\"\n"                          \
            "api_overlay_" #name ":\n"                                               \
            ".incbin \"user/api/defs/" #name ".api\"\n"                              \
            "api_end_" #name ":\n"                                                   \
            ".byte 0\n"                                                              \
            ".popsection");                                                          \
    extern const char api_text_##name[], api_overlay_##name[], api_end_##name[];
#include "api_builtins.inc"
#undef BUILTIN

const struct api_builtin api_builtins[] = {
#define BUILTIN(name) {#name, api_text_##name, api_overlay_##name, api_end_##name},
#include "api_builtins.inc"
};

const size_t api_builtin_count = ARRAY_SIZE(api_builtins);
