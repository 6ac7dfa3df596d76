/* What the nbl_set_* calls set.
 *
 * The AOCL libraries carry their own copy of the code, but should follow these calls too. So
 * libnarrowblas alone exports the settings, and every copy uses those if that library is loaded.
 */
#ifndef NBL_SETTINGS_H
#define NBL_SETTINGS_H

#include "base/optional.h"

#include <pthread.h>

/* The cap and the count are 0 until the environment has been read. */
typedef struct nbl_settings {
    _Atomic uint32_t cap;
    _Atomic size_t threads;
    const nbl_pool *_Atomic pool;
    /* Each thread's own count and pool. Unlike _Thread_local variables, keys can be shared by the
     * copies, and work in a library that is loaded late on any C library. */
    pthread_once_t keys_once;
    _Atomic bool has_keys;
    pthread_key_t local_count, local_pool;
} nbl_settings;

/* Give it the next number when the structure changes. */
extern NBL_OPTIONAL nbl_settings nbl_private_settings_2;
extern nbl_settings nbl_own_settings;

NBL_INLINE nbl_settings *nbl_current_settings(void)
{
    nbl_settings *const shared = NBL_ADDRESS_OF(nbl_private_settings_2);
    return shared ? shared : &nbl_own_settings;
}

#endif
