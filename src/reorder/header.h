/* The header of every native buffer. All fields are little-endian.
 *
 *    0  magic        8  version   10  family   12  type   14  variant
 *   16  k           24  n         32  payload size
 *   40  detail[0]   48  detail[1] 56  checksum of bytes 0 to 55
 *   64  payload
 *
 * The variant and details mean what the family says they do.
 */
#ifndef NBL_HEADER_H
#define NBL_HEADER_H

#include "base/base.h"

enum { NBL_HEADER_SIZE = 64, NBL_HEADER_N = 24 };

_Static_assert(sizeof(nbl_weights) == 56, "public structures keep their size");

bool nbl_is_family(nbl_family family);

/* A view starts at a multiple of NBL_COLUMN_STEP, which leaves this bit of its first column free to
 * say that it is one. */
enum { NBL_SOME_COLUMNS = 1 };

NBL_INLINE size_t nbl_first_column(const nbl_weights *weights)
{
    return weights->first_column & ~(uint32_t)NBL_SOME_COLUMNS;
}

/* The columns of the buffer behind a view. The view itself has n of them, from its first on. */
NBL_INLINE size_t nbl_stored_columns(const nbl_weights *weights)
{
    uint64_t n = weights->n;
    if (weights->first_column & NBL_SOME_COLUMNS)
        memcpy(&n, (const char *)weights->data - NBL_HEADER_SIZE + NBL_HEADER_N, sizeof n);
    return n;
}

/* The size of a buffer with this payload, if it is within the limit. */
nbl_status nbl_buffer_size(size_t payload, size_t *size);

/* Whether the caller's buffer can hold this payload. */
nbl_status nbl_check_buffer(const void *buffer, size_t size, size_t payload);

/* Describes `weights` (all but its data pointer) at the start of `buffer`. */
void nbl_write_header(void *buffer, const nbl_weights *weights, size_t payload);

/* The same for a form that version 1 lacks, so that older releases say why they refuse it. */
void nbl_write_header_as(uint16_t version, void *buffer, const nbl_weights *weights,
                         size_t payload);

/* The family of a buffer whose header is whole. */
nbl_status nbl_read_family(const void *buffer, size_t size, nbl_family *family);

/* Checks what all families share: that the header is whole and of this family, that k and n are
 * within the limits, and that the payload it claims is there. The family checks the rest. */
nbl_status nbl_read_header(const void *buffer, size_t size, nbl_family family, nbl_weights *weights,
                           size_t *payload);

#endif
