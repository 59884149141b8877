/* Descriptions come from users and from recordings. */
#include "../unit/api_invariants.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_description((const char *)data, size);
    return 0;
}
