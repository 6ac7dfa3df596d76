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
