// The installed headers from C++.
#include <cstdio>
#include <narrowblas.h>

int main()
{
    const int8_t a = -128, b = 127;
    int32_t c = 0;
    nbl_weights weights;
    if (nbl_wrap_s8(NBL_ROW_MAJOR, NBL_NO_TRANS, 1, 1, &b, 1, &weights) != NBL_OK ||
        nbl_gemm_s8s8s32(NBL_ROW_MAJOR, NBL_NO_TRANS, 1, 1, 1, 1, &a, 1, &weights, 0, &c, 1,
                         nullptr, nullptr) != NBL_OK)
        return 1;
    std::printf("%d from narrowblas %s\n", c, nbl_version());
}
