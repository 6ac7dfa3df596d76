/* Symbols that another library in the process may or may not define. */
#ifndef NBL_LOADER_H
#define NBL_LOADER_H

#include "base/base.h"

/* In an exported function, an address in the library or program that called it. */
#define NBL_CALLER __builtin_return_address(0)

typedef void nbl_any_function(void);

/* The function that code at `caller` would reach by this name, or NULL. It may lie in a library
 * that only the caller can see, as those of Python's packages do. Only plug-ins link this. */
nbl_any_function *nbl_host_function(const void *caller, const char *name);

/* For the symbol's declaration. NBL_ADDRESS_OF(symbol) is then its address, or NULL. */
#define NBL_OPTIONAL __attribute__((weak, visibility("default")))

#ifndef __APPLE__
#define NBL_ADDRESS_OF(symbol) (&(symbol))
#else
#include <dlfcn.h>

/* Apple's linker refuses even a weak symbol that no library on its command line defines, so there
 * the symbol is looked up at first use. The cache holds its own address if nothing was found. */
NBL_INLINE void *nbl_look_up(void *_Atomic *cache, const char *name)
{
    if (!*cache) {
        void *const found = dlsym(RTLD_DEFAULT, name);
        *cache = found ? found : (void *)cache;
    }
    return *cache == (void *)cache ? NULL : *cache;
}

#define NBL_ADDRESS_OF(symbol)                                                                     \
    __extension__({                                                                                \
        static void *_Atomic cache;                                                                \
        (__typeof__(&(symbol)))nbl_look_up(&cache, #symbol);                                       \
    })
#endif

#endif
