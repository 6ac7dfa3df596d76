/* A client for Microsoft's compiler, in C or C++, that needs no C library. It exits with 42. */
#include <narrowblas-aocl.h>
#include <narrowblas-mkl.h>
#include <narrowblas.h>

#ifdef __GNUC__
#error "this is to be read as Microsoft's compiler reads it"
#endif

#ifdef __cplusplus
extern "C" {
#endif

__declspec(dllimport) void ExitProcess(unsigned code);

void start(void)
{
    static const int8_t a[2] = {2, 3}, b[2] = {10, 5};
    static nbl_weights weights;
    static nbl_product product;
    static nbl_scalars scalars = {1, 1};
    static int32_t c = 7;
    product.m = product.ldc = 1;
    product.a = a;
    product.a_type = NBL_S8;
    product.lda = 2;
    product.b = &weights;
    product.c = &c;
    product.scalars = &scalars; /* near the end, so the whole layout must agree */
    ExitProcess(nbl_wrap_s8(NBL_ROW_MAJOR, NBL_NO_TRANS, 2, 1, b, 1, &weights) || nbl_gemm(&product)
                    ? 1
                    : (unsigned)c);
}

#ifdef __cplusplus
}
#endif
