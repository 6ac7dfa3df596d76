/* The check that the reorder and the quantiser share. */
#ifndef NBL_CODEBOOK_WEIGHTS_H
#define NBL_CODEBOOK_WEIGHTS_H

#include "reorder/codebook_layout.h"

#include <narrowblas/codebook.h>

/* Checks the caller's codebook, but not its values, and gives its layout and payload size. */
nbl_status nbl_check_codebook(size_t k, size_t n, const nbl_codebook *codebook,
                              nbl_codebook_layout *layout, size_t *payload);

#endif
