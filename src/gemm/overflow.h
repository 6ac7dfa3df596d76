/* Keeps float sums from overflowing on the way to a finite result.
 *
 * Kernels add in whatever order is fastest, and take scales and totals out of their sums, so a step
 * can overflow where a plain loop would not. The CPU notes that in a flag, at no cost to them. When
 * the flag is raised, the sums that are not finite are done again, slowly. The others keep their
 * bits, so the result does not depend on how C was cut.
 */
#ifndef NBL_OVERFLOW_H
#define NBL_OVERFLOW_H

#include "gemm/job.h"

#include <fenv.h>

typedef struct nbl_overflow_watch {
    bool was_raised;
    fexcept_t saved;
} nbl_overflow_watch;

nbl_overflow_watch nbl_watch_overflow(void);

/* Whether a float has overflowed since the watch began. Puts the flag back as it was. */
bool nbl_overflowed(const nbl_overflow_watch *watch);

enum { NBL_SLOW_COLUMNS = 16 };

/* A few sums of one row: as a plain loop gives them, and in doubles, which cannot overflow. */
typedef struct nbl_slow_sums {
    float plain[NBL_SLOW_COLUMNS];
    double wide[NBL_SLOW_COLUMNS];
} nbl_slow_sums;

NBL_INLINE void nbl_add_term(nbl_slow_sums *sums, size_t column, float a, float weight)
{
    sums->plain[column] += a * weight;
    sums->wide[column] += (double)a * (double)weight;
}

/* Adds every term of `part` of C, in order of k. It is one row, and starts at a multiple of
 * NBL_SLOW_COLUMNS. */
typedef void nbl_slow_summer(const void *problem, nbl_rect part, nbl_slow_sums *sums);

/* Replaces the sums of a block that are not finite. */
void nbl_mend_sums(const void *problem, const nbl_block *block, nbl_slow_summer *sum_slowly);

#endif
