/* tdpbssd multiplies 16 x 64 of A by 16 quads of 16 columns, which is how a strip already lies.
 * Its sums wrap. A step is 32 rows by 32 columns, in all eight tiles:
 *
 *                 B6  B7
 *            A4   C0  C1
 *            A5   C2  C3
 */
#include "micro/cpu/vector_avx512vnni.h"

enum { MR = 32, SIDE = 16 };

#include "micro/int8/int8_native_body.h"

#include "micro/int8/int8_pack_body.h"
#include "micro/int8/int8_prepare_body.h"
#include "micro/int8/int8_terms_body.h"

/* gcc does not know that the tile intrinsics touch memory. */
NBL_INLINE void fence_memory(const void *escaping)
{
    __asm__ volatile("" : : "r"(escaping) : "memory");
}

typedef struct configuration {
    _Alignas(NBL_LINE) uint8_t palette; /* 0 if the tiles are released */
    uint8_t start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} configuration;

/* By xsavec, since Bochs, the only emulator that runs this kernel, cannot decode sttilecfg. It
 * writes nothing for released tiles. */
NBL_INLINE configuration current_configuration(void)
{
    enum { TILE_CONFIGURATION = 1 << 17, LEGACY_STATE_AND_HEADER = 576 };
    struct {
        char unused[LEGACY_STATE_AND_HEADER];
        configuration tiles;
    } area = {0};
    __asm__ volatile("xsavec %0" : "+m"(area) : "a"(TILE_CONFIGURATION), "d"(0));
    return area.tiles;
}

NBL_INLINE void load_configuration(const configuration *from)
{
    fence_memory(from);
    _tile_loadconfig(from);
    fence_memory(from);
}

/* Tiles have exactly the rows that exist, so none outside A or C is touched. */
static void configure(size_t rows)
{
    configuration shape = {.palette = 1};
    const uint8_t upper = (uint8_t)nbl_min(rows, SIDE), lower = (uint8_t)(rows - upper);
    const uint8_t heights[] = {upper, upper, lower, lower, upper, lower, SIDE, SIDE};
    for (size_t t = 0; t < NBL_COUNT(heights); t++) {
        shape.rows[t] = heights[t];
        shape.row_bytes[t] = heights[t] ? NBL_LINE : 0;
    }
    load_configuration(&shape);
}

NBL_INLINE void step(const char *a, size_t a_stride, const int8_t *b, size_t b_stride, bool tall,
                     bool wide)
{
    _tile_loadd(4, a, a_stride);
    _tile_loadd(6, b, b_stride);
    _tile_dpbssd(0, 4, 6);
    if (wide) {
        _tile_loadd(7, b + NBL_LINE, b_stride);
        _tile_dpbssd(1, 4, 7);
    }
    if (tall) {
        _tile_loadd(5, a + SIDE * a_stride, a_stride);
        _tile_dpbssd(2, 5, 6);
    }
    if (tall && wide)
        _tile_dpbssd(3, 5, 7);
}

#define EACH_TILE_OF_C(operation, c, stride)                                                       \
    do {                                                                                           \
        operation(0, c, stride);                                                                   \
        if (wide)                                                                                  \
            operation(1, (c) + NBL_LINE, stride);                                                  \
        if (tall)                                                                                  \
            operation(2, (c) + SIDE * (stride), stride);                                           \
        if (tall && wide)                                                                          \
            operation(3, (c) + SIDE * (stride) + NBL_LINE, stride);                                \
    } while (0)

/* `tail` stands in for the last, partial 16 quads of the strip. */
static void sum_square(const nbl_int8_strip *s, size_t row, size_t column, const int8_t *tail,
                       const uint32_t *start)
{
    const bool tall = s->rows - row > SIDE, wide = s->width - column > SIDE;
    const size_t b_stride = QUAD * s->width, none = 0;
    char *const c = s->c + row * s->c_stride + 4 * column;
    if (s->accumulate)
        EACH_TILE_OF_C(_tile_loadd, c, s->c_stride);
    else
        EACH_TILE_OF_C(_tile_loadd, (const char *)(start + column), none);
    for (size_t q = 0; q < s->quads; q += SIDE) {
        const int8_t *const b = q + SIDE <= s->quads ? s->b + q * b_stride : tail;
        step(s->a + row * s->a_stride + QUAD * q, s->a_stride, b + QUAD * column, b_stride, tall,
             wide);
    }
    EACH_TILE_OF_C(_tile_stored, c, s->c_stride);
}

static void multiply(const nbl_int8_strip *s)
{
    _Alignas(NBL_LINE) uint32_t start[NBL_INT8_STRIP];
    for (size_t j = 0; j < s->width; j += LANES)
        store_u32(start + j, s->excess ? -load_u32(s->excess + 4 * j) : (vu32){0});
    fence_memory(start);
    for (size_t i = 0; s->accumulate && s->excess && i < s->rows; i++)
        for (size_t j = 0; j < s->width; j += LANES) {
            char *const c = s->c + i * s->c_stride + 4 * j;
            store_u32(c, load_u32(c) + load_u32(start + j));
        }
    _Alignas(NBL_LINE) int8_t tail[SIDE * QUAD * NBL_INT8_STRIP];
    const size_t b_stride = QUAD * s->width, rest = s->quads % SIDE;
    if (rest) {
        memcpy(tail, s->b + (s->quads - rest) * b_stride, rest * b_stride);
        memset(tail + rest * b_stride, 0, (SIDE - rest) * b_stride);
    }
    fence_memory(tail);

    /* A host such as ggml configures a thread's tiles once, and expects them to stay so. */
    const configuration found = current_configuration();
    for (size_t row = 0; row < s->rows; row += MR) {
        if (row == 0 || s->rows - row < MR)
            configure(nbl_min(MR, s->rows - row));
        for (size_t column = 0; column < s->width; column += 2 * SIDE)
            sum_square(s, row, column, tail, start);
    }
    if (found.palette)
        load_configuration(&found);
    else
        _tile_release(); /* or every context switch would save 8 KiB more */
    fence_memory(tail);
}

/* Up to four rows, VNNI keeps pace with L2 and has no tiles to set up. */
const nbl_int8_kernel nbl_int8_amx = {
    .kernel = {.name = "amx",
               .needs = NBL_CPU_AVX512 | NBL_CPU_AVX512VNNI | NBL_CPU_AMX,
               .min_m = 5},
    .mr = MR,
    .arrays = ARRAYS,
    .a_type = NBL_S8,
    .products_per_ns = 1000,
    .prepare = prepare,
    .multiply = multiply,
    .tools = {.pack_bulk = pack_bulk, .sum_columns = sum_columns},
    .apply_terms = apply_terms,
};
