#include "trace/correlation.h"

void correlation__add(struct audience *audience)
{
    (void)audience;
}
