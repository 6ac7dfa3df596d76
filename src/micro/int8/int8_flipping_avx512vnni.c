/* Makes s8 activations unsigned as it loads them. On Zen 5 that takes only pipes that are idle. */
#include "micro/cpu/vector_avx512vnni.h"

enum { MR = 6, ACCUMULATORS = 24 };
#define FLIPS_A

#include "micro/int8/int8_native_body.h"

#include "micro/int8/int8_dot_body.h"

void nbl_int8_multiply_flipped_avx512vnni(const nbl_int8_strip *strip) { multiply(strip); }
