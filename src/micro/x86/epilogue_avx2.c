#include "micro/x86/vector_avx2.h"

#include "micro/epilogue_body.h"

const nbl_epilogue_kernel nbl_epilogue_avx2 = EPILOGUE_KERNEL("avx2", NBL_CPU_AVX2);
