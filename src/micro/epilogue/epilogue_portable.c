#include "micro/cpu/vector_portable.h"

#include "micro/epilogue/epilogue_body.h"

const nbl_epilogue_kernel nbl_epilogue_portable = {
    .kernel = {.name = "portable"},
    .finish = finish,
    .convert = convert,
    .gather = gather,
    .range = range,
    .ranges = ranges,
    .split_planes = split_planes,
};
