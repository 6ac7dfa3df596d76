#include "micro/cpu/vector_avx2.h"

#include "micro/epilogue/epilogue_body.h"

const nbl_epilogue_kernel nbl_epilogue_avx2 = EPILOGUE_KERNEL("avx2", NBL_CPU_AVX2);
