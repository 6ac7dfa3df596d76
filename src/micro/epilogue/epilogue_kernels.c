#include "micro/cpu/target.h"

#include "micro/epilogue/epilogue_body.h"

const nbl_epilogue_kernel TARGETED(nbl_epilogue) = {
    TARGET_KERNEL,    .finish = finish, .convert = convert,
    .gather = gather, .range = range,   .split_planes = split_planes};

LIST_TARGETS(nbl_epilogue);
