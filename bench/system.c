/* What the benchmark asks of the operating system, beyond what the library does. */
#include "system.h"

#include <string.h>

#ifdef _WIN32
#include <windows.h>

void *open_library(const char *file) { return LoadLibraryA(file); }

any_function *find_function(void *library, const char *name)
{
    return (any_function *)GetProcAddress(library, name);
}

void set_variable(const char *name, const char *value) { _putenv_s(name, value); }

size_t physical_memory(void)
{
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    GlobalMemoryStatusEx(&status);
    return status.ullTotalPhys;
}
#else
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

void *open_library(const char *file) { return dlopen(file, RTLD_NOW | RTLD_LOCAL); }

any_function *find_function(void *library, const char *name)
{
    void *const symbol = dlsym(library, name);
    any_function *found;
    memcpy(&found, &symbol, sizeof found);
    return found;
}

void set_variable(const char *name, const char *value) { setenv(name, value, 1); }

size_t physical_memory(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}
#endif
