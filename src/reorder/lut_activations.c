#include "reorder/lut_activations.h"

#include "base/bits.h"
#include "base/shuffle.h"

void nbl_lut_gather_words(nbl_matrix a, nbl_rect part, uint64_t *words, size_t row_step,
                          size_t word_step)
{
    const size_t whole = part.columns / NBL_LUT_WORD, rest = part.columns % NBL_LUT_WORD;
    if (a.transposed) {
        for (size_t i = 0; rest && i < part.rows; i++)
            words[i * row_step + whole * word_step] = 0;
        for (size_t p = 0; p < part.columns; p += NBL_LUT_WORD, words += word_step)
            nbl_copy_bits(a,
                          (nbl_rect){part.row, part.column + p, part.rows,
                                     nbl_min(NBL_LUT_WORD, part.columns - p)},
                          (char *)words, row_step * sizeof *words);
        return;
    }
    for (size_t i = 0; i < part.rows; i++, words += row_step) {
        const char *const from = a.data + (part.row + i) * a.stride + part.column / 8;
        for (size_t w = 0; w < whole; w++)
            memcpy(&words[w * word_step], from + 8 * w, 8);
        if (rest)
            words[whole * word_step] = nbl_load_bits(from + 8 * whole, rest);
    }
}

/* For every byte, the positions of its set bits, 16 bits each, and their count. Each level doubles
 * the table by pushing one more bit, or not. */
#define EVERY_1(push, x) (x), push(x, 0)
#define EVERY_2(push, x) EVERY_1(push, x), EVERY_1(push, push(x, 1))
#define EVERY_3(push, x) EVERY_2(push, x), EVERY_2(push, push(x, 2))
#define EVERY_4(push, x) EVERY_3(push, x), EVERY_3(push, push(x, 3))
#define EVERY_5(push, x) EVERY_4(push, x), EVERY_4(push, push(x, 4))
#define EVERY_6(push, x) EVERY_5(push, x), EVERY_5(push, push(x, 5))
#define EVERY_7(push, x) EVERY_6(push, x), EVERY_6(push, push(x, 6))
#define EVERY_8(push, x) EVERY_7(push, x), EVERY_7(push, push(x, 7))
#define POSITION(x, bit) ((x) << 16 | (bit))
#define COUNT(x, bit) ((x) + 1)
static const __uint128_t positions[256] = {EVERY_8(POSITION, (__uint128_t)0)};
static const uint8_t counts[256] = {EVERY_8(COUNT, 0)};

size_t nbl_lut_list_bits(const uint64_t *words, size_t step, size_t count, uint16_t *list,
                         size_t length, uint16_t *starts)
{
    u16x8 base = {0};
    for (size_t w = 0; w < count; w++) {
        const uint64_t word = words[w * step];
        starts[w] = (uint16_t)length;
        NBL_UNROLL
        for (size_t i = 0; i < 8; i++, base += 8) {
            const size_t byte = word >> 8 * i & 0xff;
            store_16(list + length, (u8x16)((u16x8)load_16(&positions[byte]) + base));
            length += counts[byte];
        }
    }
    starts[count] = (uint16_t)length;
    return length;
}
