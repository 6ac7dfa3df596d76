#include "micro/cpu/vector_avx2.h"

#include "micro/epilogue/epilogue_body.h"

const nbl_epilogue_kernel nbl_epilogue_avx2 = {.kernel = {.name = "avx2", .needs = NBL_CPU_AVX2},
                                               EPILOGUE_MEMBERS};
