/* The steps that every importer's entry points share. */
#ifndef NBL_BLOCKS_WEIGHTS_H
#define NBL_BLOCKS_WEIGHTS_H

#include "reorder/blocks_layout.h"

#include <narrowblas/codebook.h>

nbl_status nbl_import_size(const nbl_importer *from, size_t *size);

/* Checks the settings, the importer's shape and format, and the room in the buffer. */
nbl_status nbl_check_import(const nbl_importer *from, const void *buffer, size_t size);

/* Writes a checked buffer's header and strips, if its values are finite. `weights` may be NULL. */
nbl_status nbl_import(const nbl_importer *from, nbl_packer *pack, void *buffer,
                      nbl_weights *weights);

/* Checks the caller's codebook, but not its values, and gives its format. */
nbl_status nbl_check_codebook(size_t k, size_t n, const nbl_codebook *codebook,
                              nbl_blocks_format *format);

#endif
