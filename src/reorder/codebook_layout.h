/* The codebook layout.
 *
 *   payload  levels | strip | strip | ...     2^bits f32; a strip for each 16 columns
 *   strip    codes | scales | zero points     the last two are groups x 16
 *   codes    `bits` lines for each block of 32 rows
 *   line     16 columns x 4 bytes
 *
 * Every part is padded with zeros to whole lines of 64 bytes. Four rows are a quad. Byte r of a
 * column, followed from line to line, is a stream of bits that holds row r of each quad in turn,
 * lowest bit first. At 3 bits, with digits for the quads of a block:
 *
 *   line 0: 22111000   line 1: 54443332   line 2: 77766655
 *
 * One shift therefore leaves a quad's indices in the bytes of a 32-bit lane, a column to a lane at
 * any vector width. That suits byte shuffles and 4-way dot products, and needs no horizontal sum.
 */
#ifndef NBL_REORDER_CODEBOOK_H
#define NBL_REORDER_CODEBOOK_H

#include "reorder/indices.h"

enum {
    NBL_CODEBOOK_STRIP = 16,
    NBL_CODEBOOK_QUAD = 4,
    NBL_CODEBOOK_BLOCK = 32,
    NBL_CODEBOOK_MAX_BITS = 8,
    NBL_CODEBOOK_MAX_LEVELS = 1 << NBL_CODEBOOK_MAX_BITS
};

typedef struct nbl_codebook_layout {
    size_t k, n;
    unsigned bits;
    size_t count; /* of levels in use */
    size_t group; /* a multiple of 4 below k, or else max(k, 1) */
    nbl_type scale_type;
    bool zero_points;
} nbl_codebook_layout;

/* In bytes. */
typedef struct nbl_codebook_offsets {
    size_t strips;        /* from the payload */
    size_t scales, zeros; /* from a strip */
    size_t stride;        /* between strips */
} nbl_codebook_offsets;

nbl_codebook_offsets nbl_codebook_locate(const nbl_codebook_layout *layout);

/* Checks the layout's fields, too. */
nbl_status nbl_codebook_payload_size(const nbl_codebook_layout *layout, size_t *size);

/* Conversions to and from the fields of a header. */
nbl_weights nbl_codebook_view(const nbl_codebook_layout *layout, const void *payload);
nbl_codebook_layout nbl_codebook_layout_of(const nbl_weights *weights);

/* Writes the codes of columns `first` up to `end`, to strips that lie `stride` bytes apart. */
void nbl_codebook_pack(const nbl_indices *source, unsigned bits, size_t first, size_t end,
                       char *strips, size_t stride);

#endif
