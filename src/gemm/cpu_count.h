/* Which CPUs the calling thread can really use. */
#ifndef NBL_CPU_COUNT_H
#define NBL_CPU_COUNT_H

#include "base/base.h"

/* From 1 to NBL_MAX_THREADS: the smaller of its affinity mask and its quota. */
size_t nbl_usable_cpus(void);

/* The tightest CPU quota of a process's control groups, rounded up, or SIZE_MAX if it has none.
 * `membership` is the file that lists the groups, and `root` is where they are mounted. */
size_t nbl_cpu_quota(const char *membership, const char *root);

/* The CPU that it is running on, or -1 if the system does not say. */
int nbl_current_cpu(void);

/* Moves it to another of its CPUs, without pinning it there. In a virtual machine, Linux may
 * otherwise leave a new thread on its creator's CPU for a tenth of a second. */
void nbl_leave_cpu(int cpu);

#endif
