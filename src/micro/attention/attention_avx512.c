/* Attention with AVX-512. */
#include "micro/cpu/vector_avx512.h"

#include "micro/attention/attention_body.h"

const nbl_attention_kernel nbl_attention_avx512 = {
    .kernel = {.name = "avx512", .needs = NBL_CPU_AVX512}, ATTENTION_MEMBERS};
