#ifndef NBL_MKL_LINK_H
#define NBL_MKL_LINK_H

#include "system/loader.h"

/* If `caller` lies in a library whose file's name starts with `library`, gives the pointer through
 * which that library calls `function`. It is NULL if the dynamic linker has made that read-only,
 * and anywhere but on x86-64 Linux. */
nbl_any_function *_Atomic *nbl_find_link(const void *caller, const char *library,
                                         const char *function);

#endif
