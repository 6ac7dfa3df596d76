/* Makes s8 activations unsigned as it loads them. On Zen 5 that takes only pipes that are idle. */
#include "micro/int8/int8_avx512vnni.h"

NBL_INLINE vu8 load_quad(const char *a, size_t array_size NBL_UNUSED)
{
    vu32 quad = broadcast_u32(a);
    PIN(quad); /* or the XOR is done before the broadcast, in a general register */
    return (vu8)quad ^ 0x80;
}

#include "micro/int8/int8_dot_body.h"

void nbl_int8_multiply_flipped_avx512vnni(const nbl_int8_strip *strip) { multiply(strip); }
