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

/* For a symbol's declaration. NBL_ADDRESS_OF(symbol) is then its address, or NULL. */
#ifdef _WIN32
#define NBL_OPTIONAL
#else
#define NBL_OPTIONAL __attribute__((weak, visibility("default")))
#endif

#ifdef __ELF__
#define NBL_ADDRESS_OF(symbol) (&(symbol))
#else
/* The first symbol of this name that any loaded library exports, or NULL. */
#ifdef _WIN32
void *nbl_find_symbol(const char *name);
#else
#include <dlfcn.h>
NBL_INLINE void *nbl_find_symbol(const char *name) { return dlsym(RTLD_DEFAULT, name); }
#endif

/* Other linkers refuse even a weak symbol that no library on their command line defines, so there
 * the symbol is looked up at first use. */
NBL_INLINE void *nbl_look_up(void *_Atomic *cache, const char *name)
{
    static char absent;
    if (!*cache) {
        void *const found = nbl_find_symbol(name);
        *cache = found ? found : &absent;
    }
    return *cache == &absent ? NULL : *cache;
}

#define NBL_ADDRESS_OF(symbol)                                                                     \
    __extension__({                                                                                \
        static void *_Atomic cache;                                                                \
        (__typeof__(&(symbol)))(uintptr_t)nbl_look_up(&cache, #symbol);                            \
    })
#endif

#endif
