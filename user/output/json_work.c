#include "output/json_work.h"

void json_work__add(struct buffer *out, const struct call *call)
{
    (void)out;
    (void)call;
}
