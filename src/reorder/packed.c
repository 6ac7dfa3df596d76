/* These formats differ only in where a code, a scale and a zero point lie. */
#include "reorder/packed.h"

#include "reorder/indices.h"
#include "system/memory.h"

/* GPTQ and AWQ store rows, which are read this many columns at a time. Set on Zen 5. */
enum { BAND = 1024 };

static bool is_gptq(const nbl_packed *packed)
{
    return packed->packing == NBL_PACKING_GPTQ || packed->packing == NBL_PACKING_GPTQ_V2;
}

/* Whether each column's values lie together, rather than each group's. */
static bool by_columns(const nbl_packed *packed)
{
    return packed->packing == NBL_PACKING_NBITS || packed->packing == NBL_PACKING_S8;
}

/* A column of GPTQ is a stream of words that lie a row apart. */
NBL_INLINE uint8_t gptq_code(const uint8_t *column, size_t stride, size_t p, unsigned bits)
{
    const size_t first = p * bits, last = first + bits - 1;
    const unsigned pair = column[first / 32 * stride + first / 8 % 4] |
                          (unsigned)column[last / 32 * stride + last / 8 % 4] << 8;
    return (uint8_t)(pair >> first % 8 & ((1U << bits) - 1));
}

/* Spreads the `size` bytes at the start of a chunk's column to a byte for each code. */
static void spread_stream(uint8_t codes[NBL_BLOCKS_CHUNK], size_t size, unsigned bits)
{
    for (size_t i = nbl_ceil_div(size, 16); bits == 2 && i--;)
        nbl_split_fields(load_16(codes + 16 * i), 2, codes + 64 * i);
    for (size_t i = nbl_ceil_div(size, 16); bits == 4 && i--;)
        nbl_split_fields(load_16(codes + 16 * i), 4, codes + 32 * i);
    for (size_t i = nbl_ceil_div(size, 3); bits == 3 && i--;) {
        uint64_t x = (uint32_t)nbl_load_s32(codes + 3 * i);
        x = (x & 0xfff) | (x & 0xfff000) << 20;
        x = (x | x << 10) & 0x003f003f003f003f;
        x = (x | x << 5) & 0x0707070707070707;
        memcpy(codes + 8 * i, &x, sizeof x);
    }
}

static void read_streams(const nbl_packed_importer *from, nbl_rect part, nbl_plain_chunk *to)
{
    const nbl_packed *const packed = from->packed;
    const uint8_t *const codes = packed->codes.data;
    const size_t n = from->importer.n, first = part.row * packed->bits / 8;
    const size_t size = nbl_ceil_div(part.rows * packed->bits, 8);
    if (is_gptq(packed))
        nbl_transpose(4, nbl_ceil_div(size, 4), part.columns, codes + first * n + 4 * part.column,
                      4 * n, to->codes, sizeof *to->codes);
    else
        nbl_copy_rows(part.columns, size, codes + part.column * from->column_size + first,
                      from->column_size, to->codes, sizeof *to->codes);
    for (size_t j = 0; j < part.columns; j++)
        spread_stream(to->codes[j], size, packed->bits);
}

/* A strip has 8 bytes in each row, so a block's two halves side by side make a square. */
static void read_awq(const nbl_packed_importer *from, nbl_rect part, nbl_plain_chunk *to)
{
    enum { HALF = NBL_BLOCKS_HALF, BLOCK = NBL_BLOCKS_BLOCK, BYTES = NBL_BLOCKS_STRIP / 2 };
    const size_t n = from->importer.n;
    for (size_t p = 0; p < part.rows; p += BLOCK) {
        const uint8_t *rows = from->packed->codes.data;
        rows += ((part.row + p) * n + part.column) / 2;
        size_t stride = n / 2;
        uint8_t padded[BLOCK][BYTES];
        if (part.rows - p < BLOCK || part.columns < NBL_BLOCKS_STRIP) {
            memset(padded, 0, sizeof padded);
            nbl_copy_rows(nbl_min(BLOCK, part.rows - p), part.columns / 2, rows, stride, padded,
                          BYTES);
            rows = (const uint8_t *)padded;
            stride = BYTES;
        }
        u8x16 v[HALF];
        NBL_UNROLL
        for (size_t i = 0; i < HALF; i++) {
            uint64_t upper, lower;
            memcpy(&upper, rows + i * stride, BYTES);
            memcpy(&lower, rows + (HALF + i) * stride, BYTES);
            v[i] = (u8x16)(u64x2){upper, lower};
        }
        transpose_vectors(v, HALF, 1);
        NBL_UNROLL
        for (size_t i = 0; i < 2 * NBL_BLOCKS_STRIP; i++) {
            const size_t j = i / 2, half = i % 2, place = nbl_awq_place(j);
            const u16x8 both = (u16x8)v[half * BYTES + place / 2];
            store_16(to->codes[j] + p + half * HALF, (u8x16)(both >> (int)(place % 2 * 4)) & 15);
        }
    }
}

/* With an order, every row comes from a place of its own. */
static void read_ordered(const nbl_packed_importer *from, nbl_rect part, nbl_plain_chunk *to)
{
    const nbl_packed packed = *from->packed;
    const uint8_t *const codes = packed.codes.data;
    const size_t n = from->importer.n, column_size = from->column_size;
    for (size_t i = 0; i < part.rows; i++) {
        const size_t p = (size_t)nbl_load_s32(from->order + 4 * (part.row + i));
        if (is_gptq(&packed))
            for (size_t j = 0; j < part.columns; j++)
                to->codes[j][i] = gptq_code(codes + 4 * (part.column + j), 4 * n, p, packed.bits);
        else
            for (size_t j = 0, at = part.column; j < part.columns; j++, at++)
                to->codes[j][i] = by_columns(&packed)
                                      ? nbl_field(codes + at * column_size, p, packed.bits)
                                      : nbl_field(codes, p * n + nbl_awq_place(at), packed.bits);
    }
}

/* Bytes in a row of packed zero points. GPTQ and AWQ pad theirs to a word. */
static size_t zeros_stride(const nbl_packed_importer *from)
{
    const unsigned bits = from->packed->bits;
    return by_columns(from->packed) ? nbl_ceil_div(from->groups * bits, 8)
                                    : 4 * nbl_ceil_div(from->importer.n * bits, 32);
}

/* The zero points of group g, for the columns of a part. */
NBL_INLINE void read_zeros_as(const nbl_packed_importer *from, size_t g, nbl_rect part,
                              unsigned bits, char *to)
{
    const nbl_packing packing = from->packed->packing;
    const uint8_t *const zeros = from->packed->zeros.data;
    const size_t stride = zeros_stride(from);
    const bool columns = by_columns(from->packed);
    const unsigned added = packing == NBL_PACKING_GPTQ ? 1 : packing == NBL_PACKING_S8 ? 0x80 : 0;
    for (size_t j = 0, at = part.column; j < part.columns; j++, at++) {
        const unsigned zero = columns ? nbl_field(zeros + at * stride, g, bits)
                              : packing == NBL_PACKING_AWQ
                                  ? nbl_field(zeros + g * stride, nbl_awq_place(at), bits)
                                  : nbl_field(zeros + g * stride, at, bits);
        to[j] = (char)((zero + added) & ((1U << bits) - 1));
    }
}

static float to_float(const char *from, nbl_type type)
{
    uint32_t bits = 0;
    float value;
    memcpy(&bits, from, nbl_type_size(type));
    if (type == NBL_BF16)
        bits <<= 16;
    else if (type == NBL_F16)
        bits = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
    memcpy(&value, &bits, sizeof value);
    return type == NBL_F16 ? value * 0x1p112F : value; /* which makes up the exponent's bias */
}

static void read_records(const nbl_packed_importer *from, nbl_rect part, nbl_plain_chunk *to)
{
    const nbl_packed *const packed = from->packed;
    const nbl_blocks_format *const format = &from->importer.format;
    const size_t size = nbl_type_size(packed->scale_type);
    const size_t first = nbl_ceil_div(part.row, format->group);
    const size_t groups = nbl_ceil_div(part.row + part.rows, format->group) - first;
    /* From one group's scale to the next, and from one column's. */
    const size_t down = size * (by_columns(packed) ? 1 : from->importer.n);
    const size_t across = size * (by_columns(packed) ? from->groups : 1);
    const size_t at = first * down + part.column * across;
    if (groups == 0)
        return;
    if (by_columns(packed))
        nbl_transpose(size, part.columns, groups, (const char *)packed->scales.data + at, across,
                      to->scales, NBL_LINE);
    else
        nbl_copy_rows(groups, part.columns * size, (const char *)packed->scales.data + at, down,
                      to->scales, NBL_LINE);
    for (size_t g = 0; format->offsets == NBL_BYTE_ZEROS && g < groups; g++)
        if (packed->bits == 4)
            read_zeros_as(from, first + g, part, 4, to->offsets[g]);
        else
            read_zeros_as(from, first + g, part, packed->bits, to->offsets[g]);
    for (size_t g = 0; format->offsets == NBL_FLOAT_ZEROS && g < groups; g++)
        for (size_t j = 0; j < part.columns; j++) {
            const float zero = to_float(
                (const char *)packed->zeros.data + at + g * down + j * across, packed->scale_type);
            memcpy(to->offsets[g] + j * sizeof zero, &zero, sizeof zero);
        }
}

static void read_chunk(const nbl_importer *importer, nbl_rect part, nbl_plain_chunk *to)
{
    const nbl_packed_importer *const from = (const nbl_packed_importer *)importer;
    if (from->order)
        read_ordered(from, part, to);
    else if (from->packed->packing == NBL_PACKING_AWQ)
        read_awq(from, part, to);
    else
        read_streams(from, part, to);
    for (size_t j = 0; from->packed->packing == NBL_PACKING_S8 && j < part.columns; j++)
        for (size_t p = 0; p < part.rows; p += 16)
            store_16(to->codes[j] + p, load_16(to->codes[j] + p) ^ 0x80);
    read_records(from, part, to);
}

static nbl_status check_array(nbl_array array, size_t size)
{
    return size && !array.data ? NBL_ERR_NULL : array.size < size ? NBL_ERR_SHORT : NBL_OK;
}

/* A g_idx that only counts the groups off needs no order. */
static nbl_status check_g_idx(nbl_packed_importer *from)
{
    const nbl_array g_idx = from->packed->g_idx;
    nbl_blocks_format *const format = &from->importer.format;
    NBL_TRY(check_array(g_idx, 4 * from->importer.k));
    for (size_t p = 0; p < from->importer.k; p++) {
        const size_t g = (size_t)nbl_load_s32((const char *)g_idx.data + 4 * p);
        if (g >= from->groups)
            return NBL_ERR_INDEX;
        format->ordered |= g != p / format->group;
    }
    return NBL_OK;
}

nbl_status nbl_describe_packed(size_t k, size_t n, const nbl_packed *packed,
                               nbl_packed_importer *to)
{
    static const uint16_t widths[] = {[NBL_PACKING_GPTQ] = 1 << 2 | 1 << 3 | 1 << 4 | 1 << 8,
                                      [NBL_PACKING_GPTQ_V2] = 1 << 2 | 1 << 3 | 1 << 4 | 1 << 8,
                                      [NBL_PACKING_AWQ] = 1 << 4,
                                      [NBL_PACKING_NBITS] = 1 << 2 | 1 << 4 | 1 << 8,
                                      [NBL_PACKING_S8] = 1 << 8};
    if (!packed)
        return NBL_ERR_NULL;
    if (packed->packing < NBL_PACKING_GPTQ || packed->packing > NBL_PACKING_S8)
        return NBL_ERR_FORMAT;
    if (packed->bits > 8 || !(widths[packed->packing] >> packed->bits & 1))
        return NBL_ERR_WIDTH;
    if (!nbl_is_float(packed->scale_type) ||
        (packed->float_zeros && packed->packing != NBL_PACKING_NBITS))
        return NBL_ERR_TYPE;
    if (k > NBL_MAX_DIMENSION || n > NBL_MAX_DIMENSION)
        return NBL_ERR_TOO_LARGE;
    if ((is_gptq(packed) && k * packed->bits % 32) || (packed->packing == NBL_PACKING_AWQ && n % 8))
        return NBL_ERR_BLOCK;

    const size_t group = nbl_blocks_group(k, packed->group), groups = nbl_ceil_div(k, group);
    /* MatMulNBits pads its last group, even if that is the only one. */
    const bool padded = packed->packing == NBL_PACKING_NBITS && packed->group;
    if (padded && packed->group > NBL_MAX_DIMENSION)
        return NBL_ERR_GROUP;
    const nbl_offsets zeros = packed->float_zeros ? NBL_FLOAT_ZEROS : NBL_BYTE_ZEROS;
    *to = (nbl_packed_importer){
        .importer = {.format = {.bits = packed->bits,
                                .levels =
                                    packed->zeros.data ? NBL_LEVELS_UNSIGNED : NBL_LEVELS_SIGNED,
                                .group = group,
                                .scale_type = packed->scale_type,
                                .offsets = packed->zeros.data ? zeros : NBL_NO_OFFSETS,
                                .rounding = packed->row_scales ? NBL_BY_ROW : NBL_BY_BLOCK},
                     .k = k,
                     .n = n,
                     .band = by_columns(packed) ? 0 : BAND,
                     .read = read_chunk},
        .packed = packed,
        .groups = groups,
        .column_size = nbl_ceil_div((padded ? groups * packed->group : k) * packed->bits, 8)};
    if (group % NBL_BLOCKS_HALF)
        return NBL_ERR_GROUP;
    return packed->g_idx.data ? check_g_idx(to) : NBL_OK;
}

nbl_status nbl_check_packed(const nbl_packed_importer *from)
{
    const nbl_packed *const packed = from->packed;
    const nbl_offsets offsets = from->importer.format.offsets;
    const size_t n = from->importer.n, count = from->groups * n;
    const size_t size = nbl_type_size(packed->scale_type);
    NBL_TRY(check_array(packed->codes, by_columns(packed)
                                           ? n * from->column_size
                                           : from->importer.k * n * packed->bits / 8));
    NBL_TRY(check_array(packed->scales, count * size));
    if (offsets == NBL_FLOAT_ZEROS)
        NBL_TRY(check_array(packed->zeros, count * size));
    else if (offsets == NBL_BYTE_ZEROS)
        NBL_TRY(check_array(packed->zeros,
                            (by_columns(packed) ? n : from->groups) * zeros_stride(from)));
    return nbl_scales_finite(packed->scales.data, packed->scale_type, count, size) &&
                   (offsets != NBL_FLOAT_ZEROS ||
                    nbl_scales_finite(packed->zeros.data, packed->scale_type, count, size))
               ? NBL_OK
               : NBL_ERR_VALUE;
}

nbl_status nbl_sort_packed(nbl_packed_importer *from, char *payload)
{
    const size_t k = from->importer.k, group = from->importer.format.group;
    const char *const g_idx = from->packed->g_idx.data;
    const size_t bytes = from->groups * sizeof(uint32_t);
    uint32_t *const counts = nbl_allocate(bytes);
    if (!counts)
        return NBL_ERR_MEMORY;
    memset(counts, 0, bytes);
    /* No group may have more rows than it would in order. Then none has fewer. */
    bool even = true;
    for (size_t p = 0; p < k; p++) {
        const size_t g = (size_t)nbl_load_s32(g_idx + 4 * p);
        even &= counts[g]++ < nbl_min(group, k - g * group);
    }
    if (even) {
        memset(payload, 0, nbl_round_up(4 * k, NBL_LINE));
        for (uint32_t p = (uint32_t)k; p--;) {
            const size_t g = (size_t)nbl_load_s32(g_idx + 4 * (size_t)p);
            memcpy(payload + 4 * (g * group + --counts[g]), &p, sizeof p);
        }
        from->order = payload;
    }
    nbl_free(counts);
    return even ? NBL_OK : NBL_ERR_GROUP;
}
