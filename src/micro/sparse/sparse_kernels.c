#include "micro/sparse/sparse_kernels.h"

const nbl_kernel *const nbl_sparse_kernels[] = {
#ifdef HAVE_AVX512
    &nbl_sparse_avx512.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_sparse_avx2.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_sparse_neon.kernel,
#endif
    &nbl_sparse_portable.kernel, NULL,
};
