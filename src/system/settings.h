/* What the nbl_set_* calls set.
 *
 * The AOCL libraries carry their own copy of the code, but should follow these calls too. So
 * libnarrowblas alone exports the settings, and every copy uses those if that library is loaded.
 */
#ifndef NBL_SETTINGS_H
#define NBL_SETTINGS_H

#include "system/loader.h"
#include "system/thread.h"

/* The cap and the count are 0 until the environment has been read. */
typedef struct nbl_settings {
    _Atomic uint32_t cap;
    _Atomic size_t threads;
    const nbl_pool *_Atomic pool;
    nbl_local local_count, local_pool;
} nbl_settings;

/* Give it the next number when the structure changes. */
extern NBL_OPTIONAL nbl_settings nbl_private_settings_3;
extern nbl_settings nbl_own_settings;

NBL_INLINE nbl_settings *nbl_current_settings(void)
{
    nbl_settings *const shared = NBL_ADDRESS_OF(nbl_private_settings_3);
    return shared ? shared : &nbl_own_settings;
}

#endif
