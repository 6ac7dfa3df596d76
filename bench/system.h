#ifndef BENCH_SYSTEM_H
#define BENCH_SYSTEM_H

#include <stddef.h>

typedef void any_function(void);

/* Each gives NULL if there is no such thing. */
void *open_library(const char *file);
any_function *find_function(void *library, const char *name);

void set_variable(const char *name, const char *value);
size_t physical_memory(void);

#endif
