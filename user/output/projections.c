#include "output/formats.h"

void projections__add(struct audience *audience, const struct output_settings *settings)
{
    (void)audience;
    (void)settings;
}
