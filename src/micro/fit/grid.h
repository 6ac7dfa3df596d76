/* Recognises weights that are already quantised.
 *
 * A grid is the set of values (level - zero) * scale for one scale and zero point. Weights that
 * came from a grid must go back onto it, bit for bit. Least squares cannot promise that, because it
 * only improves on a guess, so the grid is searched for.
 */
#ifndef NBL_GRID_H
#define NBL_GRID_H

#include "reorder/blocks_layout.h"

#include <math.h>

/* Distinct values in ascending order. */
typedef struct nbl_value_set {
    size_t count;
    float values[NBL_MAX_LEVELS];
} nbl_value_set;

/* Adds `count` floats that lie `step` floats apart. False if the set would grow past `most`. */
bool nbl_add_values(nbl_value_set *set, const float *values, size_t count, size_t step,
                    size_t most);

/* The position of the value nearest to x. */
size_t nbl_nearest_value(const nbl_value_set *set, double x);

/* The grids that one call may choose from. */
typedef struct nbl_grids {
    nbl_value_set levels;
    double least_gap; /* between levels; 0 if there is only one */
    bool even;        /* all the gaps are equal */
    bool zero_points;
    bool mirrored; /* every level is a whole count of equal gaps from 0, and stays so */
    /* How far rounding may have moved a weight off its grid, as a share of the largest. */
    double rounding;
} nbl_grids;

/* For `count` finite levels, and weights of a float type. */
void nbl_describe_grids(const float *levels, size_t count, bool zero_points, nbl_type type,
                        nbl_grids *grids);

typedef struct nbl_grid {
    float scale, zero;
    enum { NBL_OFF_GRID, NBL_NEAR_GRID, NBL_ON_GRID } fit; /* near is within the rounding */
} nbl_grid;

/* Coarse grids are tried first, so the scale found is usually the one that made the weights. */
nbl_grid nbl_find_grid(const nbl_grids *grids, const nbl_value_set *weights);

/* Whether rounding can take a weight on a grid with this zero point nearer to another level. */
NBL_INLINE bool nbl_is_crowded(const nbl_grids *grids, float zero)
{
    const float *const levels = grids->levels.values;
    const float reach = fabsf(levels[0]) + fabsf(levels[grids->levels.count - 1]) + fabsf(zero);
    return grids->least_gap < 0x1p-19 * (double)reach;
}

/* The position of a level that gives exactly this weight, looking from `place`; or SIZE_MAX. */
size_t nbl_exact_place(const nbl_value_set *levels, nbl_grid grid, float weight, size_t place);

#endif
