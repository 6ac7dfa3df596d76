#include "micro/cpu/vector_neon.h"

#include "micro/epilogue/epilogue_body.h"

const nbl_epilogue_kernel nbl_epilogue_neon = EPILOGUE_KERNEL("neon", NBL_CPU_NEON);
