#include "system/loader.h"

#include <windows.h>

#include <psapi.h>

/* NOLINTBEGIN(performance-no-int-to-ptr): C has no other way between code and data pointers */

/* The module that has the symbol is kept loaded, so the address stays valid. */
static void *find_in(HMODULE module, const char *name)
{
    void *const found = (void *)(uintptr_t)GetProcAddress(module, name);
    if (found)
        GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                           found, &module);
    return found;
}

void *nbl_find_symbol(const char *name)
{
    HMODULE modules[1024];
    DWORD bytes = 0;
    K32EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &bytes);
    void *found = NULL;
    for (size_t i = 0; !found && i < nbl_min(bytes, sizeof modules) / sizeof(HMODULE); i++)
        found = find_in(modules[i], name);
    return found;
}

nbl_any_function *nbl_host_function(const void *caller, const char *name)
{
    HMODULE module = NULL;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS |
                           GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                       caller, &module);
    void *const own = module ? find_in(module, name) : NULL;
    return (nbl_any_function *)(uintptr_t)(own ? own : nbl_find_symbol(name));
}

/* NOLINTEND(performance-no-int-to-ptr) */
