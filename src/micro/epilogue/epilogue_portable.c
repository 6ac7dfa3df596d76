#include "micro/cpu/vector_portable.h"

#include "micro/epilogue/epilogue_body.h"
#include "micro/epilogue/quantise_lines_body.h"

const nbl_epilogue_kernel nbl_epilogue_portable = {
    .kernel = {.name = "portable"},
    .finish = finish,
    .convert = convert,
    .gather = gather,
    .range = range,
    .split_planes = split_planes,
    .quantise_lines = quantise_lines,
};
