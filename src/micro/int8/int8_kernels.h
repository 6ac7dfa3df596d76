/* The int8 kernels. They multiply prepared rows of A by one strip of B (see reorder/int8_layout.h).
 */
#ifndef NBL_MICRO_INT8_H
#define NBL_MICRO_INT8_H

#include "micro/cpu/cpu.h"
#include "reorder/int8_layout.h"

enum { NBL_INT8_DEEPEST_SCALED = 256 };

/* c = (accumulate ? c : 0) + (start + A B). With scales c is f32, and the second term is multiplied
 * by its column's scale and then its row's. */
typedef struct nbl_int8_strip {
    size_t rows;
    size_t width; /* 16, 32, 48 or 64 columns, all of which are stored */
    size_t quads; /* at least one */
    const char *a;
    size_t a_stride;
    const int8_t *b;
    uintptr_t next;                          /* the B that will be wanted after this, to prefetch */
    const uint32_t *start;                   /* a value per column, or NULL */
    const float *row_scales, *column_scales; /* both or neither */
    bool accumulate;
    char *c;
    size_t c_stride;
} nbl_int8_strip;

typedef void nbl_int8_routine(const nbl_int8_strip *strip);

typedef struct nbl_int8_kernel {
    nbl_kernel kernel;
    size_t mr;     /* prepared A has room for a multiple of this many rows */
    size_t planes; /* bytes that an element of A takes once prepared */
    /* The type of A that it multiplies. The other is offset by 128 to become this one, and the
     * caller corrects for that through `start`. */
    nbl_type a_type;
    bool scales;            /* it takes them, on a strip up to NBL_INT8_DEEPEST_SCALED deep */
    double products_per_ns; /* roughly, to choose a count of threads */

    /* Prepares rows of A, each byte first XORed with `flip`, and pads them with zeros.
     * A call for rows further down starts at a multiple of 16. */
    void (*prepare)(size_t rows, size_t depth, const char *a, size_t stride, uint8_t flip,
                    char *prepared, size_t prepared_stride);
    nbl_int8_routine *multiply;
    nbl_int8_tools tools;
    /* The dot product of one prepared row with each of `count` lines of s8, XORed with `flip`.
     * The 64 bytes that end each line must exist. Only a kernel for any m needs it. */
    void (*dot_lines)(size_t count, size_t depth, const char *prepared, const char *lines,
                      size_t stride, uint8_t flip, uint32_t *sums);
    /* Optional: multiply() for whole quads of an A that is not prepared, of `a_type` and then of
     * the other type. */
    nbl_int8_routine *in_place[2];
} nbl_int8_kernel;

/* What is added to a value of this type to make it the kernel's type of A. */
NBL_INLINE uint32_t nbl_int8_offset_of(const nbl_int8_kernel *kernel, nbl_type type)
{
    return type == kernel->a_type ? 0 : type == NBL_S8 ? 128 : 0U - 128;
}

/* Roughly, on one thread. Few rows wait for B to arrive. */
NBL_INLINE double nbl_int8_nanoseconds(const nbl_int8_kernel *kernel, size_t m, size_t n, size_t k)
{
    const double multiplying = (double)m / kernel->products_per_ns, reading = 0.01;
    return (double)n * (double)k * (multiplying > reading ? multiplying : reading);
}

/* A prepared row is its planes, each of whole cache lines, and then a line that begins with a
 * value to add to the row's sums. That line also keeps the stride from being a power of two. */
NBL_INLINE size_t nbl_int8_prepared_stride(const nbl_int8_kernel *kernel, size_t depth)
{
    return kernel->planes * nbl_round_up(depth, NBL_LINE) + NBL_LINE;
}

nbl_int8_strip_packer nbl_int8_pack_strip_avx2;
#ifdef __AVX2__
#define NBL_INT8_PACK_STRIP nbl_int8_pack_strip_avx2
#else
#define NBL_INT8_PACK_STRIP nbl_int8_pack_strip
#endif

extern const nbl_int8_kernel nbl_int8_portable, nbl_int8_avx2, nbl_int8_avxvnni, nbl_int8_avx512,
    nbl_int8_avx512vnni, nbl_int8_amx, nbl_int8_neon, nbl_int8_dotprod, nbl_int8_i8mm;
extern const nbl_kernel *const nbl_int8_kernels[];

#endif
