/* What the AOCL face takes from its surroundings, and how it reports to them. */
#include "compat/aocl/aocl.h"
#include "gemm/check.h"
#include "system/loader.h"
#include "threads/pieces.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* From whichever BLIS the program has: the stand-in, a stock one, or none. What nothing has
 * set is -1, or 1 in newer releases. */
NBL_OPTIONAL dim_t bli_thread_get_num_threads(void);
NBL_OPTIONAL dim_t bli_thread_get_jc_nt(void);
NBL_OPTIONAL dim_t bli_thread_get_ic_nt(void);

bool nbl_aocl_refuse(const char *function, const char *reason)
{
    if (reason)
        (void)fprintf(stderr, "libblis: %s: %s\n", function, reason);
    return reason != NULL;
}

static size_t clamp(dim_t count) { return count < 1 ? 1 : nbl_min((size_t)count, NBL_MAX_THREADS); }

/* 0 if it is not set. */
static size_t count_from(const char *variable)
{
    const char *const text = getenv(variable);
    size_t count;
    if (!text || !*text)
        return 0;
    if (nbl_parse_threads(text, &count))
        return nbl_max(count, 1);
    nbl_aocl_refuse(variable, "ignored, as it is not a whole number from 0 to 4096");
    return 0;
}

static size_t product(dim_t jc, dim_t ic)
{
    return nbl_min(clamp(jc) * clamp(ic), NBL_MAX_THREADS);
}

size_t nbl_aocl_threads(void)
{
    static atomic_bool read;
    static _Atomic size_t variable_ways, variable_count;
    if (!read) {
        /* A caller here cannot see an error, so a bad setting must not cost it its result. */
        nbl_aocl_refuse("ignoring a setting", nbl_aocl_reason(nbl_check_settings()));
        const size_t jc = count_from("BLIS_JC_NT"), ic = count_from("BLIS_IC_NT");
        variable_ways = jc || ic ? product((dim_t)jc, (dim_t)ic) : 0;
        variable_count = count_from("BLIS_NUM_THREADS");
        read = true;
    }
    size_t ways = variable_ways, count = variable_count;
    dim_t (*const get_count)(void) = NBL_ADDRESS_OF(bli_thread_get_num_threads);
    dim_t (*const get_jc)(void) = NBL_ADDRESS_OF(bli_thread_get_jc_nt);
    dim_t (*const get_ic)(void) = NBL_ADDRESS_OF(bli_thread_get_ic_nt);
    if (get_count && get_jc && get_ic) {
        const size_t set_ways = product(get_jc(), get_ic());
        const dim_t set_count = get_count();
        ways = ways || set_ways > 1 ? set_ways : 0;
        count = set_count > 0 ? clamp(set_count) : count;
    }
    return ways ? ways : count ? count : nbl_get_num_threads();
}
