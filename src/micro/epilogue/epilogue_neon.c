#include "micro/cpu/vector_neon.h"

#include "micro/epilogue/epilogue_body.h"
#include "micro/epilogue/quantise_lines_body.h"

const nbl_epilogue_kernel nbl_epilogue_neon = {
    .kernel = {.name = "neon", .needs = NBL_CPU_NEON},
    .finish = finish,
    .convert = convert,
    .gather = gather,
    .range = range,
    .split_planes = split_planes,
    .quantise_lines = quantise_lines,
};
