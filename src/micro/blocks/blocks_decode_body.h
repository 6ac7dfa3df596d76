/* From the stored codes of a chunk to the bytes that a tile multiplies. */
#ifndef NBL_BLOCKS_DECODE_BODY_H
#define NBL_BLOCKS_DECODE_BODY_H

#include "micro/blocks/blocks_panel.h"
#include "micro/blocks/blocks_stored_body.h"

typedef struct stored_chunk {
    const char *strip;
    nbl_chunk_map at;
} stored_chunk;

/* How a code becomes a byte, given a key. */
typedef enum coding {
    PLAIN,  /* it is one already */
    LIFTED, /* the key is added to it */
    TABLE,  /* it is looked up in the key */
    NUDGED  /* the same, once it has its third bit */
} coding;

/* Vector v of quad q of a block, from a chunk's codes. */
NBL_INLINE vu8 decode_quad(const char *codes, size_t block, size_t q, size_t v, vu8 key,
                           unsigned bits, coding how)
{
    vu8 quad = read_quad(codes + block * bits * NBL_LINE, q * bits, bits, v);
    if (how == NUDGED) { /* bit `block` of byte i serves quads 2i and 2i + 1 */
        const vu32 nudges = load_u32(codes - NBL_LINE + v * VECTOR_BYTES) >> (unsigned)block;
        quad |= (vu8)((vs32)(nudges << (31 - q / 2 * 8)) >> 31) & 4;
    }
    return how == PLAIN ? quad : how == LIFTED ? quad + key : lookup(key, quad);
}

NBL_INLINE void unpack_with(const stored_chunk *chunk, vu8 key, vu8 (*to)[VECTORS], unsigned bits,
                            coding how)
{
    const char *const codes = chunk->strip + chunk->at.codes;
    const size_t blocks = nbl_ceil_div(chunk->at.depth, BLOCK);
    for (size_t block = 0; block < blocks; block++, to += QUADS)
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            vu8 quads[QUADS];
            NBL_UNROLL
            for (size_t q = 0; q < QUADS; q++)
                quads[q] = decode_quad(codes, block, q, v, key, bits, how);
            NBL_UNROLL
            for (size_t q = 0; q < QUADS; q++)
                to[q][v] = quads[q];
        }
}

/* What is taken off each byte on its way to a panel. */
NBL_INLINE uint8_t dropped_bias(const nbl_blocks_operand *b)
{
    return SIGNED_PANEL ? (uint8_t)b->recipe.bias : 0;
}

/* Lifts unpacked codes, or looks them up in a table of any size: 16 entries at a time, while that
 * pays. */
static void translate(const nbl_blocks_operand *b, size_t depth, vu8 (*quads)[VECTORS])
{
    for (size_t q = 0; q < nbl_ceil_div(depth, BLOCK) * QUADS; q++)
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            if (!b->entries) {
                quads[q][v] += b->lift;
            } else if (SHUFFLES && b->entries <= 8 * VECTOR_BYTES) {
                const vu8 low = quads[q][v] & 15;
                vu8 high = quads[q][v] ^ low, found = {0};
                for (size_t first = 0; first < b->entries; first += 16, high -= 16)
                    found |= lookup(load_table(b->table + first), low) & (vu8)(high == 0);
                quads[q][v] = found;
            } else {
                uint8_t *const bytes = (uint8_t *)&quads[q][v];
                for (size_t i = 0; i < VECTOR_BYTES; i++)
                    bytes[i] = b->table[bytes[i]];
            }
            quads[q][v] -= dropped_bias(b);
        }
}

/* Whether codes of this width are lifted as they are read. Common formats need it nowhere else. */
NBL_INLINE bool lifts_codes(unsigned bits) { return bits == 8 && WIDE_BIAS == 0; }

static void unpack(const nbl_blocks_operand *b, const stored_chunk *chunk, vu8 (*to)[VECTORS])
{
    const unsigned bits = b->format.bits;
    if (b->format.levels == NBL_LEVELS_NUDGED) {
        unpack_with(chunk, load_table(b->table) - dropped_bias(b), to, 2, NUDGED);
        return;
    }
    if (SHUFFLES && b->entries && bits <= 4) {
        const vu8 table = load_table(b->table) - dropped_bias(b);
#define LOOK_UP(bits)                                                                              \
    case bits:                                                                                     \
        unpack_with(chunk, table, to, bits, TABLE);                                                \
        return
        switch (bits) {
            LOOK_UP(1);
            LOOK_UP(2);
            LOOK_UP(3);
        default:
            unpack_with(chunk, table, to, 4, TABLE);
            return;
        }
    }
    const vu8 lift = (vu8){0} + (uint8_t)(b->entries ? 0 : b->lift - dropped_bias(b));
#define UNPACK(bits)                                                                               \
    case bits:                                                                                     \
        unpack_with(chunk, lift, to, bits, SIGNED_PANEL ? LIFTED : PLAIN);                         \
        break
    switch (bits) {
        UNPACK(1);
        UNPACK(2);
        UNPACK(3);
        UNPACK(4);
        UNPACK(5);
        UNPACK(6);
        UNPACK(7);
    default:
        unpack_with(chunk, lift, to, 8, lifts_codes(8) ? LIFTED : PLAIN);
    }
    if (b->entries || (b->lift && !SIGNED_PANEL && !lifts_codes(bits)))
        translate(b, chunk->at.depth, to);
}

#endif
