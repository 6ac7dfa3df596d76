#include "micro/cpu/vector_neon.h"

#include "micro/epilogue/epilogue_body.h"

const nbl_epilogue_kernel nbl_epilogue_neon = {.kernel = {.name = "neon", .needs = NBL_CPU_NEON},
                                               EPILOGUE_MEMBERS};
