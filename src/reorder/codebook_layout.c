#include "reorder/codebook_layout.h"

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
                                 .count = weights->detail[1],
                                 .group = weights->detail[0],
                                 .scale_type = weights->type,
                                 .zero_points = weights->variant & HAS_ZERO_POINTS};
}

/* Reads `count` indices that are `step` bits apart. */
static void read_indices(const nbl_codebook_source *source, size_t bit, size_t step, size_t count,
                         uint8_t *to)
{
    const uint8_t *const data = source->data;
    const unsigned width = source->width;
    if (width == 8 && step == 8) {
        memcpy(to, data + bit / 8, count);
        return;
    }
    for (size_t i = 0; i < count; i++, bit += step) {
        const unsigned pair = data[bit / 8] | (unsigned)data[(bit + width - 1) / 8] << 8;
        to[i] = (uint8_t)(pair >> bit % 8 & ((1U << width) - 1));
    }
}

bool nbl_codebook_in_range(const nbl_codebook_layout *layout, const nbl_codebook_source *source)
{
    if (layout->count == (size_t)1 << source->width || layout->k == 0 || layout->n == 0)
        return true;
    const bool by_columns = source->down == source->width;
    const size_t lines = by_columns ? layout->n : layout->k;
    const size_t length = by_columns ? layout->k : layout->n;
    const size_t stride = by_columns ? source->across : source->down;
    uint8_t indices[256] = {0}, largest = 0;
    for (size_t line = 0; line < lines; line++)
        for (size_t at = 0; at < length; at += sizeof indices) {
            read_indices(source, line * stride + at * source->width, source->width,
                         nbl_min(sizeof indices, length - at), indices);
            for (size_t i = 0; i < sizeof indices; i++) /* a fixed count, to be vectorised */
                largest = indices[i] > largest ? indices[i] : largest;
        }
    return largest < layout->count;
}

/* Adds a quad of each column to a block's lines. */
static void pack_quad(const uint32_t quads[STRIP], size_t bit, unsigned bits,
                      uint32_t lines[restrict][STRIP])
{
    const unsigned shift = bit % 8;
    const uint32_t fitting = (0xffU >> shift) * 0x01010101;
    for (size_t j = 0; j < STRIP; j++)
        lines[bit / 8][j] |= (quads[j] & fitting) << shift;
    if (shift + bits > 8)
        for (size_t j = 0; j < STRIP; j++)
            lines[bit / 8 + 1][j] |= (quads[j] & ~fitting) >> (8 - shift);
}

void nbl_codebook_pack(const nbl_codebook_layout *layout, const nbl_codebook_source *source,
                       size_t column, uint8_t *codes)
{
    const size_t columns = nbl_min(STRIP, layout->n - column), size = layout->bits * NBL_LINE;
    for (size_t p = 0; p < layout->k; p += BLOCK, codes += size) {
        uint32_t quads[BLOCK / QUAD][STRIP] = {{0}}, lines[NBL_CODEBOOK_MAX_BITS][STRIP] = {{0}};
        for (size_t j = 0; j < columns; j++) {
            uint8_t indices[BLOCK] = {0};
            read_indices(source, p * source->down + (column + j) * source->across, source->down,
                         nbl_min(BLOCK, layout->k - p), indices);
            for (size_t q = 0; q < BLOCK / QUAD; q++)
                memcpy(&quads[q][j], indices + QUAD * q, QUAD);
        }
        for (size_t q = 0; q < BLOCK / QUAD; q++)
            pack_quad(quads[q], q * layout->bits, layout->bits, lines);
        memcpy(codes, lines, size);
    }
}

/* AWQ keeps the even elements of a 32-bit word in its low half, and the odd ones in its high. */
NBL_INLINE unsigned read_nibble(const nbl_s4_source *source, size_t p, size_t j)
{
    const nbl_matrix b = source->nibbles;
    size_t at = b.transposed ? j * b.stride + p : p * b.stride + j;
    if (source->awq)
        at = at - at % 8 + at % 8 / 2 + at % 2 * 4;
    return (uint8_t)b.data[at / 2] >> at % 2 * 4 & 0xf;
}

void nbl_s4_pack(const nbl_s4_source *source, size_t column, uint8_t *strip)
{
    const nbl_s4_source s = *source;
    const size_t columns = nbl_min(STRIP, s.n - column);
    for (size_t p = 0; p < s.k; p += 2, strip += STRIP) {
        memset(strip, 0, STRIP);
        for (size_t j = 0; j < columns; j++)
            strip[j] = (uint8_t)(read_nibble(&s, p, column + j) |
                                 (p + 1 < s.k ? read_nibble(&s, p + 1, column + j) << 4 : 0));
    }
}
