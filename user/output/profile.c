#include "output/formats.h"

void profile__add(struct audience *audience, const struct output_settings *settings)
{
    (void)audience;
    (void)settings;
}
