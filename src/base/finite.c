#include "base/finite.h"

#include "base/shuffle.h"

/* Only an exponent of all ones carries into the sign bit when 1 is added to it. */
NBL_INLINE u32x4 carries(u8x16 values, uint32_t exponents)
{
    return ((u32x4)values & exponents) + (exponents & ~(exponents << 1));
}

bool nbl_all_finite(const void *values, nbl_type type, size_t count)
{
    const uint32_t exponents = type == NBL_F32   ? 0x7f800000
                               : type == NBL_F16 ? 0x7c007c00
                                                 : 0x7f807f80;
    const char *const from = values;
    const size_t bytes = count * nbl_type_size(type);
    u32x4 found = {0};
    size_t at = 0;
    for (; at + NBL_LINE <= bytes; at += NBL_LINE)
        found |=
            (carries(load_16(from + at), exponents) | carries(load_16(from + at + 16), exponents)) |
            (carries(load_16(from + at + 32), exponents) |
             carries(load_16(from + at + 48), exponents));
    for (; at + 16 <= bytes; at += 16)
        found |= carries(load_16(from + at), exponents);
    if (at < bytes) {
        u8x16 last = {0};
        memcpy(&last, from + at, bytes - at);
        found |= carries(last, exponents);
    }
    return !((found[0] | found[1] | found[2] | found[3]) & exponents << 1 & ~exponents);
}

bool nbl_matrix_is_finite(nbl_matrix x, nbl_type type, size_t rows, size_t columns)
{
    const size_t lines = x.transposed ? columns : rows, length = x.transposed ? rows : columns;
    if (x.stride == length * nbl_type_size(type))
        return nbl_all_finite(x.data, type, lines * length);
    for (size_t i = 0; length && i < lines; i++)
        if (!nbl_all_finite(x.data + i * x.stride, type, length))
            return false;
    return true;
}
