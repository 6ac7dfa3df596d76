/* Which CPUs the calling thread can really use. */
#include "system/control_groups.h"
#include "system/thread.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LONGEST_PATH = 1024 };

/* Number `index` on the first line of a file, or 0 if there is no such file or number. */
static long long read_number(const char *folder, const char *name, int index)
{
    char path[LONGEST_PATH + 32], line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *const file = fopen(path, "re");
    if (!file)
        return 0;
    char *next = fgets(line, sizeof line, file);
    fclose(file);
    long long number = 0;
    for (int i = 0; next && i <= index; i++)
        number = strtoll(next, &next, 10);
    return number;
}

/* A group may use `quota` microseconds in each `period`. No limit is written as "max" or -1. */
static size_t quota_of_group(const char *folder, bool version_2)
{
    const long long quota = read_number(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    const long long period =
        version_2 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    return quota > 0 && period > 0 ? nbl_ceil_div((size_t)quota, (size_t)period) : SIZE_MAX;
}

/* A container may see its own group as the root, which going up reaches too. */
static size_t least_with_ancestors(const char *root, const char *controller, const char *group,
                                   bool version_2, nbl_group_limit *limit)
{
    char folder[LONGEST_PATH];
    const int length = snprintf(folder, sizeof folder, "%s%s%s%s/", root, version_2 ? "" : "/",
                                version_2 ? "" : controller, group);
    size_t least = SIZE_MAX;
    for (size_t end = nbl_min((size_t)length, sizeof folder - 1); end-- > strlen(root);)
        if (folder[end] == '/') {
            folder[end] = '\0';
            least = nbl_min(least, limit(folder, version_2));
        }
    return least;
}

size_t nbl_least_of_groups(const char *membership, const char *root, const char *controller,
                           nbl_group_limit *limit)
{
    FILE *const file = fopen(membership, "re");
    if (!file)
        return SIZE_MAX;
    char wanted[32];
    snprintf(wanted, sizeof wanted, ",%s,", controller);
    size_t least = SIZE_MAX;
    /* Lines are "0::/group" in version 2, and the likes of "4:cpu,cpuacct:/group" in version 1. */
    for (char line[LONGEST_PATH]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        char *const controllers = strchr(line, ':');
        char *const colon = controllers ? strchr(controllers + 1, ':') : NULL;
        if (!colon)
            continue;
        const bool version_2 = colon == controllers + 1;
        *controllers = *colon = ',';
        const char *const listed = strstr(controllers, wanted);
        if (version_2 || (listed && listed < colon))
            least =
                nbl_min(least, least_with_ancestors(root, controller, colon + 1, version_2, limit));
    }
    fclose(file);
    return least;
}

size_t nbl_cpu_quota(const char *membership, const char *root)
{
    return nbl_least_of_groups(membership, root, "cpu", quota_of_group);
}

static size_t online_cpus(void)
{
    const long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (size_t)online : 1;
}

#ifdef CPU_COUNT
static size_t allowed_cpus(void)
{
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t)CPU_COUNT(&set) : online_cpus();
}

int nbl_current_cpu(void) { return sched_getcpu(); }

/* A filter on system calls may kill a process that sets its affinity, as hardened services' do. */
static bool is_unfiltered(void)
{
    FILE *const file = fopen("/proc/thread-self/status", "re");
    bool found = false;
    for (char line[64]; file && !found && fgets(line, sizeof line, file);)
        found = strcmp(line, "Seccomp:\t0\n") == 0;
    if (file)
        fclose(file);
    return found;
}

void nbl_leave_cpu(int cpu)
{
    cpu_set_t allowed, others;
    if (!is_unfiltered() || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
static size_t allowed_cpus(void) { return online_cpus(); }
int nbl_current_cpu(void) { return -1; }
void nbl_leave_cpu(int cpu NBL_UNUSED) {}
#endif

size_t nbl_usable_cpus(void)
{
    const int deferred = nbl_defer_cancellation(); /* which would leave a file open */
    const size_t quota = nbl_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    nbl_resume_cancellation(deferred);
    return nbl_min(nbl_min(allowed_cpus(), quota), NBL_MAX_THREADS);
}
