#include "micro/cpu/vector_portable.h"

#include "micro/epilogue/epilogue_body.h"

const nbl_epilogue_kernel nbl_epilogue_portable = {.kernel = {.name = "portable"},
                                                   EPILOGUE_MEMBERS};
