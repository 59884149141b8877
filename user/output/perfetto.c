#include "output/formats.h"

void perfetto__add(struct audience *audience, const struct output_settings *settings)
{
    (void)audience;
    (void)settings;
}
