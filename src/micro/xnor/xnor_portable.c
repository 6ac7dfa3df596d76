/* XNOR with no instruction set: bits are counted by halving, in every byte at once. */
#include "micro/cpu/vector_portable.h"

enum { MR = 1, STRIPS = 1, CARRY_SAVE = true, TALLIES = 255 / 8 };

NBL_INLINE vu32 tally(vu32 counts, vu32 bits)
{
    bits -= bits >> 1 & 0x55555555;
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
    return counts + ((bits + (bits >> 4)) & 0x0f0f0f0f);
}

NBL_INLINE vu32 total(vu32 counts)
{
    counts = (counts & 0x00ff00ff) + (counts >> 8 & 0x00ff00ff);
    return (counts & 0xffff) + (counts >> 16);
}

static const vu8 byte_bits = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
static const uint64_t every_byte = 0x0101010101010101;

NBL_INLINE uint64_t bits_of_bytes(vs8 set)
{
    const vu8 bits = (vu8)set & byte_bits;
    uint64_t halves[2];
    memcpy(halves, &bits, sizeof halves);
    return halves[0] * every_byte >> 56 | halves[1] * every_byte >> 56 << 8;
}

NBL_INLINE uint64_t bits_of_lanes(const vs32 *set)
{
    vu32 bits = {0};
    NBL_UNROLL
    for (size_t v = 0; v < 4; v++)
        bits |= (vu32)set[v] & (vu32){1, 2, 4, 8} << LANES * v;
    return sum_lanes(bits);
}

NBL_INLINE vs8 bytes_of_bits(uint64_t bits)
{
    typedef uint64_t halves __attribute__((vector_size(VECTOR_BYTES)));
    const halves repeated = {(bits & 0xff) * every_byte, (bits >> 8 & 0xff) * every_byte};
    return ((vu8)repeated & byte_bits) == byte_bits;
}

#include "micro/xnor/xnor_count_body.h"
#include "micro/xnor/xnor_pack_body.h"

const nbl_xnor_kernel nbl_xnor_portable = COUNT_KERNEL("portable", 0, 150);
