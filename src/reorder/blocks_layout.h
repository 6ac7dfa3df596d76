/* The layout of block-quantised weights.
 *
 *   payload  order | strip | strip | ...    the order is optional; a strip for each 16 columns
 *   strip    chunk | chunk | ...            a chunk for each 256 rows
 *   chunk    record | record | ... | codes  a record for each group that the chunk holds
 *   record   scales | offsets | sub-scales | nudges    16 scales, and the rest if there are any
 *
 * A chunk keeps its scales beside its codes, so a strip is read as one stream. If groups do not
 * divide a chunk, the strip has all its records first and then all its codes.
 *
 * Codes are packed as in codes.h. Sub-scales, and after them any sub-minima, are packed in the same
 * way, as if each were a row. So are nudges.
 *
 * A codebook is the format whose levels are stored. Its header names a family of its own, and it
 * keeps each kind of value together, padded with zeros to whole lines:
 *
 *   payload  levels | strip | strip | ...   2^bits f32
 *   strip    codes | scales | zero points   the last two are groups x 16
 */
#ifndef NBL_BLOCKS_LAYOUT_H
#define NBL_BLOCKS_LAYOUT_H

#include "reorder/header.h"

enum {
    NBL_BLOCKS_STRIP = 16,
    NBL_BLOCKS_QUAD = 4,
    NBL_NUDGED_ROWS = 8,
    NBL_BLOCKS_HALF = 16, /* rows in half a block */
    NBL_BLOCKS_BLOCK = 32,
    NBL_BLOCKS_CHUNK = 256,
    NBL_BLOCKS_HALVES = NBL_BLOCKS_CHUNK / NBL_BLOCKS_HALF,
    NBL_MAX_CODE_BITS = 8,
    NBL_MAX_LEVELS = 1 << NBL_MAX_CODE_BITS
};

/* Scales of one byte. An exponent e stands for 2^(e - 128). The other is half of a float that has
 * no sign and no NaN, 4 bits of exponent with a bias of 7, and 3 of fraction. */
#define NBL_EXPONENT NBL_U8
#define NBL_E4M3 NBL_S8

/* What a code stands for. */
typedef enum nbl_levels {
    NBL_LEVELS_UNSIGNED, /* the code itself */
    NBL_LEVELS_SIGNED,   /* the code less 2^(bits-1) */
    NBL_LEVELS_TERNARY,  /* the code less 1 */
    NBL_LEVELS_UNEVEN,   /* from here on, a table that nbl_blocks_levels gives */
    NBL_LEVELS_FP4,
    NBL_LEVELS_SIGNS,
    /* Every 8 rows share a third bit, the nudge: 2-bit codes stand for -1, 0 and 1, plus 1/8 if it
     * is set and less 1/8 if not. */
    NBL_LEVELS_NUDGED,
    NBL_LEVELS_IQ2,
    NBL_LEVELS_IQ3_XXS,
    NBL_LEVELS_IQ3_S,
    NBL_LEVELS_STORED = 15 /* a float from the start of the payload */
} nbl_levels;

/* A weight is (level - zero) * scale + minimum, and has at most one of those two offsets. */
typedef enum nbl_offsets {
    NBL_NO_OFFSETS,
    NBL_MINIMA, /* of the scales' type */
    NBL_BYTE_ZEROS,
    NBL_FLOAT_ZEROS
} nbl_offsets;

/* How many activations share a scale. */
typedef enum nbl_rounding { NBL_BY_BLOCK, NBL_BY_CHUNK, NBL_BY_ROW } nbl_rounding;

typedef struct nbl_blocks_format {
    unsigned bits;
    nbl_levels levels;
    size_t count; /* of stored levels in use */
    size_t group; /* a multiple of 16, or with stored levels of 4 */
    nbl_type scale_type;
    nbl_offsets offsets;
    /* If not 0, a group is a chunk, and every `sub_group` rows of it have an integer that
     * multiplies its scale. With minima there is a second for the minimum, and both are unsigned.
     * Without, it is stored plus 2^(sub_bits-1), except that 4 bits s stand for 2s + 1. */
    unsigned sub_group, sub_bits;
    nbl_rounding rounding;
    bool ordered; /* row p of the strips is row order[p] of the weights */
} nbl_blocks_format;

/* The group that is stored when a caller asks for `group`, where 0 means all of k. */
NBL_INLINE size_t nbl_blocks_group(size_t k, size_t group)
{
    return group && group < k ? group : nbl_round_up(nbl_max(k, 1), NBL_BLOCKS_CHUNK);
}

NBL_INLINE bool nbl_has_odd_subs(const nbl_blocks_format *format)
{
    return format->sub_bits == 4 && !format->offsets;
}

/* A level is step * (bytes[code] - zero), or without the 16 bytes, step * (code - zero). */
typedef struct nbl_level_table {
    const uint8_t *bytes;
    int zero, highest; /* of the bytes or codes, whose lowest is 0 */
    float step;        /* 1, unless there are odd sub-scales */
} nbl_level_table;

/* For any levels but stored ones. */
nbl_level_table nbl_blocks_levels(const nbl_blocks_format *format);

/* Where things lie, in bytes. */
typedef struct nbl_strip_map {
    size_t k, group, bits;
    size_t strips, stride;              /* from the payload, and between strips */
    size_t scales, offsets, subs;       /* from a strip, for its first group */
    size_t scale_stride, offset_stride; /* between groups */
    size_t codes, last_codes;           /* from a whole chunk, and from a last, short one */
    size_t chunk_stride;                /* 0 if the strip's codes are all together, at `codes` */
} nbl_strip_map;

nbl_strip_map nbl_blocks_map(const nbl_blocks_format *format, size_t k);

NBL_INLINE const char *nbl_first_strip(const nbl_weights *weights, const nbl_strip_map *map)
{
    return (const char *)weights->data + map->strips +
           nbl_first_column(weights) / NBL_BLOCKS_STRIP * map->stride;
}

/* The parts of one chunk, in bytes from its strip. */
typedef struct nbl_chunk_map {
    size_t scales, offsets, subs, codes;
    size_t depth; /* its rows */
    size_t left;  /* rows until its first group ends */
} nbl_chunk_map;

/* p is a multiple of the chunk. */
NBL_INLINE nbl_chunk_map nbl_map_chunk(const nbl_strip_map *map, size_t p)
{
    const size_t depth = nbl_min(NBL_BLOCKS_CHUNK, map->k - p);
    if (map->chunk_stride) {
        const size_t at = p / NBL_BLOCKS_CHUNK * map->chunk_stride;
        return (nbl_chunk_map){.scales = at,
                               .offsets = at + map->offsets,
                               .subs = at + map->subs,
                               .codes =
                                   at + (depth == NBL_BLOCKS_CHUNK ? map->codes : map->last_codes),
                               .depth = depth,
                               .left = map->group};
    }
    const size_t group = p / map->group;
    return (nbl_chunk_map){.scales = map->scales + group * map->scale_stride,
                           .offsets = map->offsets + group * map->offset_stride,
                           .codes = map->codes + p / NBL_BLOCKS_BLOCK * map->bits * NBL_LINE,
                           .depth = depth,
                           .left = map->group - p % map->group};
}

/* The line of a chunk's nudges, if its levels have them. */
NBL_INLINE size_t nbl_nudges_at(const nbl_chunk_map *at) { return at->codes - NBL_LINE; }

/* How many sub-scales and sub-minima a column has in a chunk. */
NBL_INLINE size_t nbl_sub_count(const nbl_blocks_format *format)
{
    return format->sub_group ? NBL_BLOCKS_CHUNK / format->sub_group * (format->offsets ? 2 : 1) : 0;
}

NBL_INLINE size_t nbl_offset_size(const nbl_blocks_format *format)
{
    return format->offsets == NBL_MINIMA        ? nbl_type_size(format->scale_type)
           : format->offsets == NBL_FLOAT_ZEROS ? sizeof(float)
                                                : format->offsets == NBL_BYTE_ZEROS;
}

/* Checks k, n, the width, the count of levels and the group, too. */
nbl_status nbl_blocks_payload_size(const nbl_blocks_format *format, size_t k, size_t n,
                                   size_t *size);

/* The first version of the header that could describe this format. */
uint16_t nbl_blocks_version(const nbl_blocks_format *format);

/* Conversions to and from the fields of a header. */
nbl_weights nbl_blocks_view(const nbl_blocks_format *format, size_t k, size_t n,
                            const void *payload);
nbl_blocks_format nbl_blocks_format_of(const nbl_weights *weights);

/* Whether none of `count` scales or offsets, `stride` bytes apart, is infinite or NaN. Only f16
 * and bytes may have gaps between them. */
bool nbl_scales_finite(const void *scales, nbl_type type, size_t count, size_t stride);

/* One chunk of a strip, as an importer hands it over. Its groups are those that start in it. */
typedef struct nbl_plain_chunk {
    uint8_t codes[NBL_BLOCKS_STRIP][NBL_BLOCKS_CHUNK];
    uint8_t subs[NBL_BLOCKS_STRIP][NBL_BLOCKS_BLOCK], nudges[NBL_BLOCKS_STRIP][NBL_BLOCKS_BLOCK];
    char scales[NBL_BLOCKS_HALVES][NBL_LINE], offsets[NBL_BLOCKS_HALVES][NBL_LINE];
    float carried[2][NBL_BLOCKS_STRIP]; /* the importer's own, for a group that goes on */
} nbl_plain_chunk;

/* Weights in some other format, already checked. An importer's own structure starts with this. */
typedef struct nbl_importer {
    nbl_blocks_format format;
    size_t k, n;
    size_t band; /* columns that share cache lines, and so are best read together; may be 0 */
    size_t weights_per_ns; /* roughly; 0 if it only moves bits */
    /* Optional: whether columns `first` up to `end` have only finite values. */
    bool (*is_finite)(const struct nbl_importer *importer, size_t first, size_t end);
    /* For nbl_blocks_pack. Fills in the part of `to` that `part` covers. Its rows run along k. */
    void (*read)(const struct nbl_importer *importer, nbl_rect part, nbl_plain_chunk *to);
} nbl_importer;

/* Writes the strips of columns `first` up to `end`. `strips` is where column 0 goes. */
typedef void nbl_packer(const nbl_importer *importer, size_t first, size_t end, char *strips);
nbl_packer nbl_blocks_pack;

#endif
