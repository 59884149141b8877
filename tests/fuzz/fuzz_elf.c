/* Any bytes as a target's library, and as a symbol's name. */
#include "../unit/symbols_exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char *name = xstrndup((const char *)bytes, size);
    free(demangle(name, true));
    free(name);
    exercise_elf(bytes, size);
    return 0;
}
