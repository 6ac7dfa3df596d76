#include "micro/cpu/vector_avx512.h"

#include "micro/epilogue/epilogue_body.h"

const nbl_epilogue_kernel nbl_epilogue_avx512 = EPILOGUE_KERNEL("avx512", NBL_CPU_AVX512);
