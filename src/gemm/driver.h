/* The driver that all families share. It cuts C among threads and then into blocks, finds the
 * scratch, has the family sum each block, and runs the epilogue on it while it is in cache.
 * It knows nothing of A, B or k. */
#ifndef NBL_DRIVER_H
#define NBL_DRIVER_H

#include "micro/epilogue/epilogue_kernels.h"

/* Scratch and sums up to this size, together, live on the stack. */
enum { NBL_STACK_SCRATCH = 64 << 10 };

/* One block of C for a family to sum, over all of k. */
typedef struct nbl_block {
    nbl_rect at;
    char *sums;    /* row-major; 32 bits each and aligned, unless `exact` */
    size_t stride; /* bytes between rows of sums */
    bool exact;    /* the sums are C itself; otherwise rows are padded to 16 columns, free to use */
    char *scratch; /* aligned; a thread keeps it, unchanged, from one block to its next */
    size_t scratch_size;
    bool first; /* the thread's first block, so the scratch holds nothing yet */
} nbl_block;

typedef struct nbl_blocking {
    size_t mc, nc; /* the largest block: multiples of mr and nr, and mc at least 8 */
    size_t scratch;
} nbl_blocking;

typedef struct nbl_product {
    size_t m, n;
    size_t mr, nr;      /* blocks start at multiples of these; nr is a multiple of 8 */
    double nanoseconds; /* roughly what one thread would take */
    /* `frugal` fits the stack together with its sums, unless those go straight to C. It is used
     * when `best` is larger and cannot be allocated, and must give the same bits. */
    nbl_blocking best, frugal;
    bool clips; /* sum_block honours `exact`, so plain sums may go straight to C */
    void (*sum_block)(const void *problem, const nbl_block *block);
    const void *problem;
    /* Optional, for work that is uneven along n: the column at which share `index` of `count`
     * starts. It is a multiple of nr, 0 for index 0 and n for index = count. */
    size_t (*column_share)(const void *problem, size_t index, size_t count);
} nbl_product;

/* Whether C is the sums themselves, with nothing left for the epilogue to do. */
NBL_INLINE bool nbl_is_plain(const nbl_output *output)
{
    return output->epilogue.type == output->sums && output->epilogue.count == 0 &&
           !output->transposed && output->alpha == 1 && output->beta == 0;
}

/* A thread's blocks go down a column of blocks before the next, so that B stays in cache. */
void nbl_drive(const nbl_product *product, const nbl_output *output, size_t threads);

#endif
