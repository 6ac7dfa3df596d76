/* How a block of an XNOR product is summed. Products and convolutions share this, and differ in
 * where the rows of A come from. */
#ifndef NBL_XNOR_BLOCK_H
#define NBL_XNOR_BLOCK_H

#include "gemm/job.h"
#include "micro/xnor/xnor_kernels.h"

/* A product of up to this many rows needs no more scratch than the stack has. */
enum { NBL_XNOR_FEW_ROWS = 16 };

/* Writes `part` of A as rows of bits, and may spoil 16 bytes after each. The part starts at a
 * multiple of 32 bits. */
typedef void nbl_xnor_fetch(const void *source, nbl_rect part, char *to, size_t stride);

/* The most that one call of the kernel takes. */
typedef struct nbl_xnor_slicing {
    const nbl_xnor_kernel *kernel;
    size_t rows, depth;
} nbl_xnor_slicing;

/* The slicing for a product that suits the caches, and one that suits the stack. */
nbl_xnor_slicing nbl_xnor_best_slicing(size_t m, size_t n, size_t k);
nbl_xnor_slicing nbl_xnor_frugal_slicing(nbl_xnor_slicing best);

size_t nbl_xnor_scratch(nbl_xnor_slicing slicing);

/* The task for a block, but for its A. If k is 0 this also clears the sums. */
nbl_xnor_task nbl_xnor_start_task(const nbl_weights *b, const nbl_block *block);

/* Points the task at the slice of k that starts at `top`, and is at most `depth` long. */
void nbl_xnor_slice_task(nbl_xnor_task *task, const nbl_weights *b, const nbl_block *block,
                         size_t top, size_t depth);

/* Sums a block, no taller than the slicing, at the start of its scratch. */
void nbl_xnor_sum(nbl_xnor_slicing slicing, nbl_xnor_fetch *fetch, const void *source,
                  const nbl_weights *b, const nbl_block *block);

/* Threads take whole panels, unless there are too few to share. */
NBL_INLINE size_t nbl_xnor_column_step(size_t n)
{
    return n >= 2 * NBL_XNOR_PANEL ? NBL_XNOR_PANEL : NBL_XNOR_PANEL / 2;
}

/* Roughly what one thread takes. */
double nbl_xnor_nanoseconds(nbl_xnor_slicing slicing, size_t m, size_t n, size_t k);

/* For a product with few columns, which would leave most of every vector idle, A and B change
 * places: the rows of A are packed into strips, and meet the columns of B as rows. The slicing is
 * that of the n x m product. */
size_t nbl_xnor_exchanged_scratch(nbl_xnor_slicing slicing, size_t rows);
void nbl_xnor_sum_exchanged(nbl_xnor_slicing slicing, nbl_matrix a, const nbl_weights *b,
                            const nbl_block *block);

#endif
