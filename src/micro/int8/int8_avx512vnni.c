#include "micro/int8/int8_avx512vnni.h"

NBL_INLINE vu8 load_quad(const char *a, size_t plane NBL_UNUSED) { return (vu8)broadcast_u32(a); }

#include "micro/int8/int8_dot_body.h"

const nbl_int8_kernel nbl_int8_avx512vnni =
    INT8_KERNEL("avx512vnni", NBL_CPU_AVX512 | NBL_CPU_AVX512VNNI, 0, NBL_U8, 450, multiply,
                nbl_int8_avx512vnni_flipping);
