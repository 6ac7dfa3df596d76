/* The caches as Linux lists them. Arm keeps their sizes in registers that user code cannot read. */
#ifndef NBL_LISTED_CACHES_H
#define NBL_LISTED_CACHES_H

#include "micro/cpu/cpu.h"

#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_LINE = 1024 };

/* The first line of a file, which is empty if there is no such file. */
static char *read_line(const char *folder, const char *name, char line[LONGEST_LINE])
{
    snprintf(line, LONGEST_LINE, "%s/%s", folder, name);
    FILE *const file = fopen(line, "re");
    if (!file || !fgets(line, LONGEST_LINE, file))
        line[0] = '\0';
    if (file)
        fclose(file);
    return line;
}

/* Counts the CPUs of a list such as "0-3,8", and finds the last. */
static size_t count_cpus(char *list, size_t *last)
{
    size_t count = 0;
    for (*last = 0; *list >= '0' && *list <= '9'; list += *list == ',') {
        const size_t first = strtoul(list, &list, 10);
        *last = *list == '-' ? strtoul(list + 1, &list, 10) : first;
        count += *last - first + 1;
    }
    return count;
}

/* Sets l1 and l2 to one core's share, where they are listed. It reads the last core, since systems
 * with big and little cores number the big ones last. */
static void read_listed_caches(const char *cpus, nbl_cpu *cpu)
{
    enum { MOST_CACHES = 4 };
    char folder[LONGEST_LINE / 2], line[LONGEST_LINE];
    size_t core, unused;
    count_cpus(read_line(cpus, "online", line), &core);
    for (int i = 0; i < MOST_CACHES; i++) {
        snprintf(folder, sizeof folder, "%s/cpu%zu/cache/index%d", cpus, core, i);
        const size_t level = strtoul(read_line(folder, "level", line), NULL, 10);
        if (level < 1 || level > 2 || read_line(folder, "type", line)[0] == 'I')
            continue;
        const size_t size = strtoul(read_line(folder, "size", line), NULL, 10) << 10;
        const size_t sharers = count_cpus(read_line(folder, "shared_cpu_list", line), &unused);
        *(level == 1 ? &cpu->l1 : &cpu->l2) = size / nbl_max(sharers, 1);
    }
}

#endif
