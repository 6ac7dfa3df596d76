#include "micro/attention/attention_kernels.h"

const nbl_kernel *const nbl_attention_kernels[] = {
#ifdef HAVE_AVX512
    &nbl_attention_avx512.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_attention_avx2.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_attention_neon.kernel,
#endif
    &nbl_attention_portable.kernel, NULL,
};

static const nbl_rounded_kernel unrounded = {.kernel = {.name = "portable"}};

const nbl_kernel *const nbl_rounded_kernels[] = {
#ifdef HAVE_AVX512VNNI
    &nbl_rounded_avx512vnni.kernel,
#endif
#ifdef HAVE_AVXVNNI
    &nbl_rounded_avxvnni.kernel,
#endif
#ifdef HAVE_DOTPROD
    &nbl_rounded_dotprod.kernel,
#endif
    &unrounded.kernel,
    NULL,
};
