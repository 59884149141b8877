/* What the parts of a running capture share. */
#pragma once

#include "capture/calibration.h"
#include "capture/outbox.h"
#include "capture/privilege.h"
#include "capture/programs.h"
#include "capture/selection.h"
#include "capture/spaces.h"

struct session {
    const struct capture_settings *settings;
    const struct invoker *invoker;
    struct kernel_features features;
    struct programs *programs;
    struct outbox outbox;
    struct library_choice choice;
    struct selection_rules rules;
    unsigned relinks; /* how often the filter has changed */
    struct spaces spaces;
    struct probe_costs costs;
};
