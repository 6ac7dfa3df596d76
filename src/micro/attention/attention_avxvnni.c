/* Attention's rounded scores with AVX-VNNI. */
#include "micro/cpu/vector_avxvnni.h"

#include "micro/attention/rounded_body.h"

const nbl_rounded_kernel nbl_rounded_avxvnni =
    ROUNDED_KERNEL("avxvnni", NBL_CPU_AVX2 | NBL_CPU_AVXVNNI);
