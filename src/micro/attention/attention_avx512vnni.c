/* Attention's rounded scores with AVX-512 VNNI. */
#include "micro/cpu/vector_avx512vnni.h"

#include "micro/attention/rounded_body.h"

const nbl_rounded_kernel nbl_rounded_avx512vnni =
    ROUNDED_KERNEL("avx512vnni", NBL_CPU_AVX512 | NBL_CPU_AVX512VNNI);
