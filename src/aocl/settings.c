/* What the AOCL face takes from its surroundings, and how it reports to them. */
#include "aocl/aocl.h"
#include "gemm/check.h"
#include "gemm/threads.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* From whichever BLIS the program has: the stand-in, a stock one, or none. What nothing has
 * set is -1, or 1 in newer releases. */
#define IF_PRESENT __attribute__((weak, visibility("default")))
IF_PRESENT dim_t bli_thread_get_num_threads(void);
IF_PRESENT dim_t bli_thread_get_jc_nt(void);
IF_PRESENT dim_t bli_thread_get_ic_nt(void);

bool nbl_aocl_refuse(const char *function, const char *reason)
{
    if (reason)
        (void)fprintf(stderr, "libblis: %s: %s\n", function, reason);
    return reason != NULL;
}

static size_t clamp(dim_t count) { return count < 1 ? 1 : nbl_min((size_t)count, NBL_MAX_THREADS); }

static size_t default_threads(void)
{
    static _Atomic size_t count; /* 0 until read */
    if (!count) {
        /* A caller here cannot see an error, so a bad setting must not cost it its result. */
        if (nbl_check_settings() != NBL_OK)
            nbl_aocl_refuse("ignoring a setting", nbl_status_message(nbl_check_settings()));
        const char *const text = getenv("BLIS_NUM_THREADS");
        size_t asked = nbl_get_num_threads();
        if (text && *text && !nbl_parse_threads(text, &asked))
            nbl_aocl_refuse("ignoring a setting",
                            "BLIS_NUM_THREADS is not a whole number from 0 to 4096");
        count = nbl_max(asked, 1);
    }
    return count;
}

size_t nbl_aocl_threads(void)
{
    const size_t fallback = default_threads();
    if (!bli_thread_get_num_threads || !bli_thread_get_jc_nt || !bli_thread_get_ic_nt)
        return fallback;
    const size_t ways = clamp(bli_thread_get_jc_nt()) * clamp(bli_thread_get_ic_nt());
    if (ways > 1)
        return nbl_min(ways, NBL_MAX_THREADS);
    const dim_t count = bli_thread_get_num_threads();
    return count > 0 ? clamp(count) : fallback;
}
