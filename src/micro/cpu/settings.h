/* What the nbl_set_* calls set.
 *
 * The AOCL libraries carry their own copy of the code, but should follow these calls too. So
 * libnarrowblas alone exports the settings, and every copy uses those if that library is loaded.
 */
#ifndef NBL_SETTINGS_H
#define NBL_SETTINGS_H

#include "base/base.h"

/* The cap and the count are 0 until the environment has been read. */
typedef struct nbl_settings {
    _Atomic uint32_t cap;
    _Atomic size_t threads;
    const nbl_pool *_Atomic pool;
} nbl_settings;

/* Give it the next number when the structure changes. */
extern NBL_API __attribute__((weak)) nbl_settings nbl_private_settings_1;
extern nbl_settings nbl_own_settings;

NBL_INLINE nbl_settings *nbl_current_settings(void)
{
    return &nbl_private_settings_1 ? &nbl_private_settings_1 : &nbl_own_settings;
}

#endif
