#include "micro/int8.h"

const nbl_kernel *const nbl_int8_kernels[] = {
#ifdef HAVE_AVX2
    &nbl_int8_avx2.kernel,
#endif
    &nbl_int8_portable.kernel,
    NULL,
};
