#include "reorder/codebook_layout.h"

#include "base/shuffle.h"
#include "reorder/header.h"

enum {
    STRIP = NBL_CODEBOOK_STRIP,
    QUAD = NBL_CODEBOOK_QUAD,
    BLOCK = NBL_CODEBOOK_BLOCK,
    HAS_ZERO_POINTS = 1 << 15 /* in the variant, whose other bits are the width */
};

nbl_codebook_offsets nbl_codebook_locate(const nbl_codebook_layout *layout)
{
    const size_t values = nbl_ceil_div(layout->k, layout->group) * STRIP;
    const size_t scales = nbl_ceil_div(layout->k, BLOCK) * layout->bits * NBL_LINE;
    const size_t zeros =
        scales + nbl_round_up(values * nbl_type_size(layout->scale_type), NBL_LINE);
    return (nbl_codebook_offsets){nbl_round_up(sizeof(float) << layout->bits, NBL_LINE), scales,
                                  zeros,
                                  zeros + (layout->zero_points ? values * sizeof(float) : 0)};
}

nbl_status nbl_codebook_payload_size(const nbl_codebook_layout *layout, size_t *size)
{
    if (layout->bits < 1 || layout->bits > NBL_CODEBOOK_MAX_BITS || layout->count < 1 ||
        layout->count > (size_t)1 << layout->bits)
        return NBL_ERR_WIDTH;
    if (layout->k > NBL_MAX_DIMENSION || layout->n > NBL_MAX_DIMENSION)
        return NBL_ERR_TOO_LARGE;
    if (layout->group != nbl_max(layout->k, 1) &&
        (layout->group == 0 || layout->group > layout->k || layout->group % QUAD))
        return NBL_ERR_GROUP;
    if (!nbl_is_float(layout->scale_type))
        return NBL_ERR_TYPE;
    const nbl_codebook_offsets at = nbl_codebook_locate(layout);
    /* At most 2^27 strips of just over 3 * 2^35 bytes, so this cannot wrap. */
    *size = at.strips + nbl_ceil_div(layout->n, STRIP) * at.stride;
    return *size <= NBL_MAX_BYTES ? NBL_OK : NBL_ERR_TOO_LARGE;
}

nbl_weights nbl_codebook_view(const nbl_codebook_layout *layout, const void *payload)
{
    return (nbl_weights){
        .family = NBL_FAMILY_CODEBOOK,
        .type = layout->scale_type,
        .k = layout->k,
        .n = layout->n,
        .data = payload,
        .detail = {layout->group, layout->count},
        .variant = (uint16_t)(layout->bits | (layout->zero_points ? HAS_ZERO_POINTS : 0))};
}

nbl_codebook_layout nbl_codebook_layout_of(const nbl_weights *weights)
{
    return (nbl_codebook_layout){.k = weights->k,
                                 .n = weights->n,
                                 .bits = weights->variant & ~HAS_ZERO_POINTS,
                                 .count = nbl_detail(weights, 1),
                                 .group = weights->detail[0],
                                 .scale_type = weights->type,
                                 .zero_points = weights->variant & HAS_ZERO_POINTS};
}

_Static_assert(+BLOCK == NBL_INDEX_ROWS && +STRIP == NBL_INDEX_COLUMNS, "tiles are whole blocks");

enum { QUADS = BLOCK / QUAD, VECTORS = STRIP / 4 };

/* Packs four columns of a block. Each lane of `quads` holds the quad of one column. */
NBL_INLINE void pack_quads(const u8x16 quads[QUADS], unsigned bits, char *codes)
{
    u32x4 line = {0};
    NBL_UNROLL
    for (unsigned q = 0; q < QUADS; q++) {
        const unsigned shift = q * bits % 8;
        const uint32_t fitting = shift + bits > 8 ? (0xffU >> shift) * 0x01010101 : UINT32_MAX;
        line |= ((u32x4)quads[q] & fitting) << shift;
        if (shift + bits >= 8) {
            store_16(codes + q * bits / 8 * NBL_LINE, (u8x16)line);
            line = ((u32x4)quads[q] & ~fitting) >> (8 - shift);
        }
    }
}

static void read_rows(const char *from, size_t stride, u8x16 quads[VECTORS][QUADS])
{
    for (size_t q = 0; q < QUADS; q++) {
        u8x16 v[QUAD];
        NBL_UNROLL
        for (size_t r = 0; r < QUAD; r++)
            v[r] = load_16(from + (q * QUAD + r) * stride);
        transpose_vectors(v, QUAD, 1);
        NBL_UNROLL
        for (size_t i = 0; i < VECTORS; i++)
            quads[i][q] = v[i];
    }
}

/* Four columns fit the registers, so a block that is stored by columns is not staged. */
NBL_INLINE void pack_block(const char *from, size_t stride, bool transposed, unsigned bits,
                           char *codes)
{
    u8x16 staged[VECTORS][QUADS];
    if (!transposed)
        read_rows(from, stride, staged);
    for (size_t i = 0; i < VECTORS && !transposed; i++)
        pack_quads(staged[i], bits, codes + 16 * i);
    for (size_t i = 0; i < VECTORS && transposed; i++) {
        u8x16 v[QUADS];
        NBL_UNROLL
        for (size_t q = 0; q < QUADS; q++)
            v[q] = load_16(from + (4 * i + q % 4) * stride + q / 4 * 16);
        transpose_vectors(v, 4, QUAD);
        transpose_vectors(v + 4, 4, QUAD);
        pack_quads(v, bits, codes + 16 * i);
    }
}

typedef struct target {
    char *strips;
    size_t stride;
    unsigned bits;
} target;

static void pack_tile(const void *context, nbl_matrix tile, nbl_rect at)
{
    const target t = *(const target *)context;
    for (size_t p = 0; p < at.rows; p += BLOCK)
        for (size_t j = 0; j < at.columns; j += STRIP) {
            char *const codes = t.strips + (at.column + j) / STRIP * t.stride +
                                (at.row + p) / BLOCK * t.bits * NBL_LINE;
            const char *const from = nbl_element(tile, p, j, 1);
            NBL_UNROLL
            for (unsigned bits = 1; bits <= NBL_CODEBOOK_MAX_BITS; bits++)
                if (t.bits == bits)
                    pack_block(from, tile.stride, tile.transposed, bits, codes);
        }
}

void nbl_codebook_pack(const nbl_indices *source, unsigned bits, size_t first, size_t end,
                       char *strips, size_t stride)
{
    nbl_read_indices(source, first, end, pack_tile, &(const target){strips, stride, bits});
}
