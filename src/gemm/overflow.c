#include "gemm/overflow.h"

#include "base/finite.h"

#include <math.h>

nbl_overflow_watch nbl_watch_overflow(void)
{
    nbl_overflow_watch watch = {.was_raised = fetestexcept(FE_OVERFLOW) != 0};
    if (watch.was_raised) {
        fegetexceptflag(&watch.saved, FE_OVERFLOW);
        feclearexcept(FE_OVERFLOW);
    }
    return watch;
}

bool nbl_overflowed(const nbl_overflow_watch *watch)
{
    const bool raised = fetestexcept(FE_OVERFLOW) != 0;
    if (watch->was_raised)
        fesetexceptflag(&watch->saved, FE_OVERFLOW);
    else if (raised)
        feclearexcept(FE_OVERFLOW);
    return raised;
}

static void mend_part(const void *problem, nbl_rect part, nbl_slow_summer *sum_slowly, char *to)
{
    nbl_slow_sums slow = {{0}, {0}};
    sum_slowly(problem, part, &slow);
    for (size_t j = 0; j < part.columns; j++, to += sizeof(float)) {
        /* Right at the limit, a plain loop may round down to a finite sum. */
        const float wide = (float)slow.wide[j];
        const float sum = !isfinite(wide) && isfinite(slow.plain[j]) ? slow.plain[j] : wide;
        if (!nbl_all_finite(to, NBL_F32, 1))
            memcpy(to, &sum, sizeof sum);
    }
}

void nbl_mend_sums(const void *problem, const nbl_block *block, nbl_slow_summer *sum_slowly)
{
    const nbl_overflow_watch watch = nbl_watch_overflow();
    const nbl_rect at = block->at;
    for (size_t i = 0; i < at.rows; i++)
        for (size_t j = 0; j < at.columns; j += NBL_SLOW_COLUMNS) {
            char *const sums = block->sums + i * block->stride + j * sizeof(float);
            const size_t columns = nbl_min(NBL_SLOW_COLUMNS, at.columns - j);
            if (!nbl_all_finite(sums, NBL_F32, columns))
                mend_part(problem, (nbl_rect){at.row + i, at.column + j, 1, columns}, sum_slowly,
                          sums);
        }
    (void)nbl_overflowed(&watch);
}
