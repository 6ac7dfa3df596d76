/* From the stored codes of a chunk to the bytes that a tile multiplies. */
#ifndef NBL_BLOCKS_DECODE_BODY_H
#define NBL_BLOCKS_DECODE_BODY_H

#include "micro/blocks/blocks_panel.h"
#include "micro/blocks/blocks_stored_body.h"

typedef struct stored_chunk {
    const char *strip;
    nbl_chunk_map at;
} stored_chunk;

/* Whether the lift is added as codes of this width are read. Common formats need it nowhere else.
 */
NBL_INLINE bool lifts_codes(unsigned bits) { return bits == 8 && WIDE_BIAS == 0; }

/* `key` is the table, or else the lift in every byte. */
NBL_INLINE void unpack_with(const stored_chunk *chunk, vu8 key, vu8 (*to)[VECTORS], unsigned bits,
                            bool table)
{
    const char *codes = chunk->strip + chunk->at.codes;
    for (size_t p = 0, depth = chunk->at.depth; p < depth; p += BLOCK) {
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            vu8 quads[QUADS];
            NBL_UNROLL
            for (size_t q = 0; q < QUADS; q++)
                quads[q] = read_quad(codes, q * bits, bits, v);
            NBL_UNROLL
            for (size_t q = 0; q < QUADS; q++)
                to[q][v] = table               ? lookup(key, quads[q])
                           : lifts_codes(bits) ? quads[q] + key
                                               : quads[q];
        }
        codes += bits * NBL_LINE;
        to += QUADS;
    }
}

/* Lifts unpacked codes, or looks them up in a table of any size: 16 entries at a time, while that
 * pays. */
static void translate(const nbl_blocks_operand *b, size_t depth, vu8 (*quads)[VECTORS])
{
    for (size_t q = 0; q < nbl_ceil_div(depth, BLOCK) * QUADS; q++)
        for (size_t v = 0; v < STRIP_VECTORS; v++)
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
}

/* Gives unpacked codes their third bit. Byte i of a block's nudges serves its quads 2i and 2i + 1.
 */
static void add_nudges(const stored_chunk *chunk, vu8 (*quads)[VECTORS])
{
    for (size_t block = 0; block < BLOCKS; block++, quads += QUADS)
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            const vu32 nudges =
                (vu32)read_quad(chunk->strip + nbl_nudges_at(&chunk->at), block, 1, v);
            NBL_UNROLL
            for (size_t q = 0; q < QUADS; q++)
                quads[q][v] |= (vu8)((vs32)(nudges << (31 - q / 2 * 8)) >> 31) & 4;
        }
}

static void unpack(const nbl_blocks_operand *b, const stored_chunk *chunk, vu8 (*to)[VECTORS])
{
    const vu8 lift = (vu8){0} + b->lift;
    if (SHUFFLES && b->entries && b->format.bits == 4) {
        unpack_with(chunk, load_table(b->table), to, 4, true);
        return;
    }
#define UNPACK(bits)                                                                               \
    case bits:                                                                                     \
        unpack_with(chunk, lift, to, bits, false);                                                 \
        break
    switch (b->format.bits) {
        UNPACK(1);
        UNPACK(2);
        UNPACK(3);
        UNPACK(4);
        UNPACK(5);
        UNPACK(6);
        UNPACK(7);
    default:
        unpack_with(chunk, lift, to, 8, false);
    }
#undef UNPACK
    if (b->format.levels == NBL_LEVELS_NUDGED)
        add_nudges(chunk, to);
    if (b->entries || (b->lift && !lifts_codes(b->format.bits)))
        translate(b, chunk->at.depth, to);
}

#endif
