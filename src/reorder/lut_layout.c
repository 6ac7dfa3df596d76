#include "reorder/lut_layout.h"

#include "base/shuffle.h"

enum { MOST_COLUMNS = 64 }; /* in a strip */

nbl_status nbl_lut_payload_size(const nbl_weights *b, size_t *size)
{
    if (!nbl_lut_takes(b->type))
        return NBL_ERR_TYPE;
    if (b->k > NBL_MAX_DIMENSION || b->n > NBL_MAX_DIMENSION || b->k * b->n > NBL_MAX_BYTES)
        return NBL_ERR_TOO_LARGE;
    *size = b->k && b->n ? nbl_lut_totals_offset(b) + (b->k > 1 ? 4 * b->n : 0) + NBL_LINE : 0;
    return NBL_OK;
}

/* The sums of each column's positive weights, and of the sizes of its negative ones. */
typedef struct extremes {
    int64_t up[MOST_COLUMNS], down[MOST_COLUMNS];
} extremes;

/* Takes in up to a word of plain rows, and biases s16. Returns the word's own largest extreme. */
NBL_INLINE size_t survey_word(char *rows, size_t stride, size_t depth, size_t columns,
                              nbl_type type, extremes *whole)
{
    const size_t size = type == NBL_S8 ? 1 : 2;
    int32_t up[MOST_COLUMNS] = {0}, sum[MOST_COLUMNS] = {0};
    union {
        int8_t s8[MOST_COLUMNS];
        int16_t s16[MOST_COLUMNS];
    } row = {{0}};
    for (size_t p = 0; p < depth; p++, rows += stride) {
        memcpy(&row, rows, columns * size);
        for (size_t j = 0; j < MOST_COLUMNS; j++) { /* of a fixed length, to be vectorised */
            const int32_t w = type == NBL_S8 ? row.s8[j] : row.s16[j];
            up[j] += w > 0 ? w : 0;
            sum[j] += w;
            if (type == NBL_S16)
                row.s16[j] = (int16_t)(w ^ INT16_MIN);
        }
        if (type == NBL_S16)
            memcpy(rows, &row, columns * size);
    }
    size_t peak = 0;
    for (size_t j = 0; j < columns; j++) {
        whole->up[j] += up[j];
        whole->down[j] += up[j] - sum[j];
        peak = nbl_max(peak, nbl_max(up[j], up[j] - sum[j]));
    }
    return peak;
}

static void add_floats(const char *rows, size_t stride, size_t depth, size_t columns, double *sums)
{
    for (size_t p = 0; p < depth; p++)
        for (size_t j = 0; j < columns; j++) {
            float w;
            memcpy(&w, rows + p * stride + j * sizeof w, sizeof w);
            sums[j] += (double)w;
        }
}

static void copy_rows(nbl_matrix source, nbl_rect part, size_t size, char *to, size_t stride)
{
    const char *const from = nbl_element(source, part.row, part.column, size);
    if (part.columns * size < stride)
        memset(to, 0, part.rows * stride);
    if (source.transposed)
        nbl_transpose(size, part.columns, part.rows, from, source.stride, to, stride);
    else
        for (size_t p = 0; p < part.rows; p++)
            memcpy(to + p * stride, from + p * source.stride, part.columns * size);
}

/* Writes up to a word of a strip of s8, and surveys it. */
static size_t pack_bytes(const nbl_weights *b, nbl_matrix source, nbl_rect part, char *to,
                         extremes *whole)
{
    char plain[NBL_LUT_WORD * MOST_COLUMNS];
    copy_rows(source, part, 1, plain, MOST_COLUMNS);
    if (nbl_lut_is_thin(b))
        nbl_transpose(1, part.rows, part.columns, plain, MOST_COLUMNS, to, b->k);
    else
        nbl_int8_pack_strip(source, part, (int8_t *)to);
    return survey_word(plain, MOST_COLUMNS, part.rows, part.columns, NBL_S8, whole);
}

static void pack_strip(nbl_weights *b, nbl_matrix source, size_t column, size_t columns,
                       char *payload)
{
    const size_t stride = nbl_lut_stride(b, column);
    extremes whole = {{0}, {0}};
    double float_sums[NBL_LUT_STRIP / sizeof(float)] = {0};
    size_t peak = 1;
    for (size_t p = 0; p < b->k; p += NBL_LUT_WORD) {
        const size_t depth = nbl_min(NBL_LUT_WORD, b->k - p);
        char *const rows = payload + nbl_lut_offset(b, p, column);
        const nbl_rect part = {p, column, depth, columns};
        if (b->type == NBL_S8) {
            peak = nbl_max(peak, pack_bytes(b, source, part, rows, &whole));
            continue;
        }
        copy_rows(source, part, nbl_type_size(b->type), rows, stride);
        if (b->type == NBL_S16)
            peak = nbl_max(peak, survey_word(rows, stride, depth, columns, NBL_S16, &whole));
        else
            add_floats(rows, stride, depth, columns, float_sums);
    }
    b->variant = (uint16_t)nbl_min(b->variant, INT16_MAX / peak);
    for (size_t j = 0; j < columns; j++) {
        b->detail[0] = nbl_max(b->detail[0], nbl_max(whole.up[j], whole.down[j]));
        b->detail[1] = nbl_max(b->detail[1], whole.up[j] + whole.down[j]);
        uint32_t total = (uint32_t)(whole.up[j] - whole.down[j]);
        if (b->type == NBL_F32)
            memcpy(&total, &(const float){(float)float_sums[j]}, sizeof total);
        if (b->k > 1)
            memcpy(payload + nbl_lut_totals_offset(b) + 4 * (column + j), &total, sizeof total);
    }
}

void nbl_lut_pack(nbl_weights *b, nbl_matrix source, char *payload)
{
    b->variant = b->type == NBL_F32 ? 0 : INT16_MAX;
    b->detail[0] = b->detail[1] = 0;
    if (b->k == 0 || b->n == 0)
        return;
    const size_t totals = nbl_lut_totals_offset(b);
    const size_t width = nbl_lut_strip_columns(b->type);
    memset(payload + totals - NBL_LINE, 0, NBL_LINE);
    memset(payload + totals + (b->k > 1 ? 4 * b->n : 0), 0, NBL_LINE);
    for (size_t column = 0; column < b->n; column += width)
        pack_strip(b, source, column, nbl_min(width, b->n - column), payload);
}

bool nbl_lut_is_plausible(const nbl_weights *b)
{
    if (b->type == NBL_F32)
        return !b->variant && !b->detail[0] && !b->detail[1];
    const size_t largest = b->type == NBL_S8 ? 1U << 7 : 1U << 15;
    return b->variant >= INT16_MAX / (NBL_LUT_WORD * largest) && b->variant <= INT16_MAX &&
           b->detail[0] <= b->detail[1] && b->detail[1] <= b->k * largest;
}

double nbl_lut_weight(const nbl_weights *b, size_t row, size_t column)
{
    union {
        uint32_t biased;
        int8_t s8;
        float f32;
    } w = {0};
    memcpy(&w, (const char *)b->data + nbl_lut_offset(b, row, column), nbl_type_size(b->type));
    return b->type == NBL_F32  ? (double)w.f32
           : b->type == NBL_S8 ? w.s8
                               : (double)w.biased - (1 << 15);
}

void nbl_lut_scale_totals(const nbl_weights *b, size_t column, size_t count, int32_t factor,
                          uint32_t *scaled)
{
    const char *const totals = (const char *)b->data + nbl_lut_totals_offset(b);
    for (size_t j = 0; j < count; j += 4) {
        u32x4 four = {0};
        if (b->k > 1)
            four = (u32x4)load_16(totals + 4 * (column + j));
        else if (b->type == NBL_F32)
            four = (u32x4)load_16((const char *)b->data + nbl_lut_offset(b, 0, column + j));
        else
            for (size_t u = 0; u < nbl_min(4, count - j); u++)
                four[u] = (uint32_t)(int32_t)nbl_lut_weight(b, 0, column + j + u);
        store_16(scaled + j, b->type == NBL_F32 ? (u8x16)((f32x4)four * (float)factor)
                                                : (u8x16)(four * (uint32_t)factor));
    }
}
