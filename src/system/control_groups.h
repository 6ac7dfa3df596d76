/* Linux's control groups, through which a container's limits are set. */
#ifndef NBL_CONTROL_GROUPS_H
#define NBL_CONTROL_GROUPS_H

#include "base/base.h"

/* Reads one group's limit from the files in its folder. SIZE_MAX means none. */
typedef size_t nbl_group_limit(const char *folder, bool version_2);

/* The least limit among a process's groups for `controller`, such as "cpu", and their ancestors.
 * `membership` is the file that lists the groups, and `root` is where they are mounted. */
size_t nbl_least_of_groups(const char *membership, const char *root, const char *controller,
                           nbl_group_limit *limit);

/* The tightest of their CPU quotas, rounded up, or SIZE_MAX if there is none. */
size_t nbl_cpu_quota(const char *membership, const char *root);

#endif
