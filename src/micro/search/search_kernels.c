#include "micro/search/search_kernels.h"

const nbl_kernel *const nbl_search_kernels[] = {
#ifdef HAVE_AVX512
    &nbl_search_avx512.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_search_avx2.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_search_neon.kernel,
#endif
    &nbl_search_portable.kernel, NULL,
};
