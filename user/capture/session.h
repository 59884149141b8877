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
    atomic_bool is_halted;
    struct spaces spaces;
    struct probe_costs costs;
};

/* For the sake of one process that has links of its own. */
static inline bool session__may_unfilter(const struct session *session)
{
    return session->invoker->is_root && !session->settings->no_children;
}
