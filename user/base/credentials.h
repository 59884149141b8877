/* Lets root look at files with a user's rights, on this thread alone. That protects others from
 * the user, and also reaches what root cannot, as on NFS with root_squash. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/alloc.h"

typedef VEC(gid_t) group_list;

struct credentials {
    uid_t uid;
    gid_t gid;
    group_list groups;
};

/* Saves the present ones in `own`. Call credentials__restore whether or not it worked. */
bool credentials__borrow(const struct credentials *user, struct credentials *own);
void credentials__restore(struct credentials *own);
/* Those with which a process opens files. The caller frees the groups. */
bool credentials__of_process(struct credentials *user, pid_t pid);
