/* The steps that every importer's entry points share. */
#ifndef NBL_BLOCKS_WEIGHTS_H
#define NBL_BLOCKS_WEIGHTS_H

#include "reorder/blocks_layout.h"

nbl_status nbl_import_size(const nbl_importer *from, size_t *size);

/* Checks the settings, the importer's shape and format, and the room in the buffer. */
nbl_status nbl_check_import(const nbl_importer *from, const void *buffer, size_t size);

/* Writes all of a checked buffer but its order. `weights` may be NULL. */
void nbl_import(const nbl_importer *from, void *buffer, nbl_weights *weights);

#endif
