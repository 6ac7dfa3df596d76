/* The quantiser, for callers that have checked their arguments. */
#ifndef NBL_CODEBOOK_QUANTISE_H
#define NBL_CODEBOOK_QUANTISE_H

#include "micro/codebook/codebook_fit.h"

#include <narrowblas/codebook.h>

/* Runs a job that is not empty, and is filled in as far as its grids. It fails, and writes nothing,
 * if a weight is not finite. */
nbl_status nbl_fit_codebook(const nbl_codebook *codebook, nbl_fit_job *job);

#endif
