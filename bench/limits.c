/* What this machine can do at most: read memory, and multiply. The multiplies are in assembly
 * because a compiler would remove them. */
#include "micro/cpu/cpu.h"
#include "system/thread.h"

#include "bench.h"

#include <string.h>

double now(void) { return 1e-9 * (double)nbl_nanoseconds_now(); }

typedef uint64_t half_line __attribute__((vector_size(32), may_alias));

/* Four streams at once draw more from memory than one. */
static inline __attribute__((always_inline)) void read_streams(const half_line *from, size_t size)
{
    const size_t quarter = size / sizeof *from / 4;
    half_line a = {0}, b = {0}, c = {0}, d = {0};
    for (size_t i = 0; i < quarter; i++) {
        a |= from[i];
        b |= from[i + quarter];
        c |= from[i + 2 * quarter];
        d |= from[i + 3 * quarter];
    }
    const half_line all = a | b | c | d;
    __asm__ volatile("" : : "m"(all));
}

#ifdef HAVE_AVX2
__attribute__((target("avx2"))) static void read_avx2(const half_line *from, size_t size)
{
    read_streams(from, size);
}
#endif

void read_bytes(const void *buffer, size_t size)
{
#ifdef HAVE_AVX2
    static uint32_t features; /* the CPU's own, whatever NBL_ISA allows */
    features = features ? features : nbl_detect_cpu().features;
    if (features & NBL_CPU_AVX2) {
        read_avx2(buffer, size);
        return;
    }
#endif
    read_streams(buffer, size);
}

enum { ROUNDS = 1000, CHAINS = 12 };

/* NOLINTBEGIN(bugprone-macro-parentheses): assembly takes bare strings */
/* Repeats an instruction with \r as each of 12 registers, if it is the named kernel's. */
#define FLAT_OUT(name, products, instruction, after)                                               \
    if (strcmp(kernel, name) == 0) {                                                               \
        for (int i = 0; i < ROUNDS; i++)                                                           \
            __asm__ volatile(".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr"            \
                             :                                                                     \
                             :                                                                     \
                             : REGISTERS);                                                         \
        __asm__ volatile(after : : : REGISTERS);                                                   \
        return 2 * (products)*CHAINS * ROUNDS;                                                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

double multiply_flat_out(const char *kernel)
{
#ifdef HAVE_AVX2
#define REGISTERS                                                                                  \
    "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11"
    FLAT_OUT("portable", 8, "pmullw %%xmm15, %%xmm\\r", "")
    FLAT_OUT("avx2", 16, "vpmaddwd %%ymm15, %%ymm15, %%ymm\\r", "vzeroupper")
#endif
#ifdef HAVE_AVXVNNI
    FLAT_OUT("avxvnni", 32, "%{vex%} vpdpbusd %%ymm15, %%ymm15, %%ymm\\r", "vzeroupper")
#endif
#ifdef HAVE_AVX512VNNI
    FLAT_OUT("avx512", 32, "vpmaddwd %%zmm15, %%zmm15, %%zmm\\r", "vzeroupper")
    FLAT_OUT("avx512vnni", 64, "vpdpbusd %%zmm15, %%zmm15, %%zmm\\r", "vzeroupper")
#endif
#ifdef HAVE_I8MM
#define REGISTERS "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11"
    FLAT_OUT("neon", 8, "smull v\\r\\().8h, v15.8b, v15.8b", "")
    FLAT_OUT("dotprod", 16, ".arch armv8.2-a+dotprod\nsdot v\\r\\().4s, v15.16b, v15.16b", "")
    FLAT_OUT("i8mm", 32, ".arch armv8.2-a+i8mm\nsmmla v\\r\\().4s, v15.16b, v15.16b", "")
#endif
    (void)kernel;
    return 0;
}
