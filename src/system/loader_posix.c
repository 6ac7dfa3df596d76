#include "system/loader.h"

#include <dlfcn.h>

nbl_any_function *nbl_host_function(const void *caller, const char *name)
{
    /* This is the dynamic linker's order. The handle stays open, so the address stays valid. */
    union {
        void *address;
        nbl_any_function *function;
    } found = {dlsym(RTLD_DEFAULT, name)};
    Dl_info object;
    if (!found.address && dladdr(caller, &object)) {
        void *const handle = dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        found.address = handle ? dlsym(handle, name) : NULL;
        if (handle && !found.address)
            dlclose(handle);
    }
    return found.function;
}
