#include "base/base.h"

const char *nbl_version(void) { return PACKAGE_VERSION; }

const char *nbl_status_message(nbl_status status)
{
    static const char *const messages[] = {
        [NBL_OK] = "success",
        [NBL_ERR_NULL] = "a required pointer is null",
        [NBL_ERR_FLAG] =
            "unknown order, transpose or mode, or row indices for a matrix stored by columns",
        [NBL_ERR_TYPE] = "an element type that this call does not take",
        [NBL_ERR_STRIDE] = ("a leading dimension is shorter than a row or column, or an output "
                            "overlaps itself"),
        [NBL_ERR_TOO_LARGE] = "a dimension exceeds 2^31 - 1, or an array 2^47 bytes",
        [NBL_ERR_SHAPE] = "the dimensions do not match those of the weights",
        [NBL_ERR_SHORT] = "a buffer is too small or truncated",
        [NBL_ERR_FOREIGN] = "not a narrowblas buffer",
        [NBL_ERR_VERSION] = "the buffer comes from a newer release of narrowblas",
        [NBL_ERR_FAMILY] = "the weights belong to another family",
        [NBL_ERR_DAMAGED] = "the buffer is damaged",
        [NBL_ERR_EPILOGUE] = "the epilogue has an unknown operation, too many, or beta with bits",
        [NBL_ERR_GROUP] = "a group size that this call does not take",
        [NBL_ERR_VALUE] = "a value is infinite or NaN",
        [NBL_ERR_WIDTH] = "a count of bits that this call does not take",
        [NBL_ERR_INDEX] = "an index is out of range",
        [NBL_ERR_OFFSETS] = "the offsets decrease or do not start at zero",
        [NBL_ERR_SHIFT] = "a fixed-point shift is out of range",
        [NBL_ERR_GEOMETRY] = "the filter, stride, dilation or padding does not fit the image",
        [NBL_ERR_OVERFLOW] = "sums of these weights might not fit the result type",
        [NBL_ERR_MEMORY] = "out of memory",
        [NBL_ERR_ISA] = ("NBL_ISA is not one of portable, avx2, avxvnni, avx512, avx512vnni, "
                         "avx512vbmi, amx, neon, dotprod and i8mm"),
        [NBL_ERR_THREADS] = "NBL_NUM_THREADS is not a whole number from 0 to 4096",
        [NBL_ERR_COLUMNS] = ("a range of columns must start at a multiple of 64, and end at one or "
                             "at the last column"),
        [NBL_ERR_FIELD] = "a field that is reserved, or belongs to another family, is not zero",
        [NBL_ERR_FIRST_INDEX] = "the first index is negative, or the last would exceed 2^63 - 1",
        [NBL_ERR_C_TYPE] = ("with scales, pass an epilogue whose type is that of C, such as "
                            "&(nbl_epilogue){.type = NBL_F32}"),
        [NBL_ERR_SWISH] = "NBL_OP_SWISH has an alpha of 0: set alpha, or use NBL_OP_SILU",
        [NBL_ERR_FORMAT] = "a GGUF type or a packing that this release does not import",
        [NBL_ERR_BLOCK] = "k or n is not a whole number of the format's blocks or words",
        [NBL_ERR_HEADS] = "heads is not a multiple of kv_heads, or a head is wider than 2048",
        [NBL_ERR_SCALAR] = "integer sums need an alpha and a beta that are 32-bit integers",
    };
    return (size_t)status < NBL_COUNT(messages) ? messages[status] : "unknown status";
}
