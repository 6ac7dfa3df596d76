/* narrowblas: exact low-precision matrix products for CPU inference.
 *
 * Every family takes the same steps: ask for a size, reorder the weights into a buffer of your
 * own (or open a stored one), then multiply. narrowblas/core.h has the rules that all calls share.
 */
#ifndef NARROWBLAS_H
#define NARROWBLAS_H

#include <narrowblas/attention.h>
#include <narrowblas/batch.h>
#include <narrowblas/blocks.h>
#include <narrowblas/codebook.h>
#include <narrowblas/core.h>
#include <narrowblas/epilogue.h>
#include <narrowblas/int8.h>
#include <narrowblas/lut.h>
#include <narrowblas/search.h>
#include <narrowblas/sparse.h>
#include <narrowblas/xnor.h>

#endif
