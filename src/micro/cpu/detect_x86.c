#include "micro/cpu/cpu.h"

#include <cpuid.h>
#include <stdatomic.h>
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

#define BIT(n) (1U << (n))

typedef struct leaf {
    uint32_t eax, ebx, ecx, edx;
} leaf;

/* All zeros for a leaf that the CPU lacks. */
static leaf cpuid(uint32_t number, uint32_t subleaf)
{
    leaf r = {0};
    __get_cpuid_count(number, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
    return r;
}

static bool has(uint32_t word, uint32_t bits) { return (word & bits) == bits; }

static uint32_t detect_features(void)
{
    const uint32_t fma = BIT(12), popcnt = BIT(23), osxsave = BIT(27), avx = BIT(28),
                   f16c = BIT(29);
    if (!has(cpuid(1, 0).ecx, fma | popcnt | osxsave | avx | f16c))
        return 0;

    /* XCR0 says which registers the system saves: an instruction set is no use without them. */
    uint32_t saved, high;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    const uint32_t ymm = BIT(1) | BIT(2), zmm = BIT(5) | BIT(6) | BIT(7), tiles = BIT(17) | BIT(18);

    const leaf seven = cpuid(7, 0);
    const uint32_t bmi1 = BIT(3), avx2 = BIT(5), bmi2 = BIT(8);
    if (!has(saved, ymm) || !has(seven.ebx, bmi1 | avx2 | bmi2))
        return 0;
    uint32_t features = NBL_CPU_AVX2;
    const uint32_t avx_vnni = BIT(4);
    if (seven.eax >= 1 && has(cpuid(7, 1).eax, avx_vnni))
        features |= NBL_CPU_AVXVNNI;

    const uint32_t f = BIT(16), dq = BIT(17), bw = BIT(30), vl = BIT(31);
    if (!has(saved, zmm) || !has(seven.ebx, f | dq | bw | vl))
        return features;
    features |= NBL_CPU_AVX512;
    const uint32_t vbmi = BIT(1), vnni = BIT(11), vpopcntdq = BIT(14);
    if (has(seven.ecx, vnni))
        features |= NBL_CPU_AVX512VNNI;
    if (has(seven.ecx, vbmi | vnni | vpopcntdq))
        features |= NBL_CPU_AVX512VBMI;
    const uint32_t amx_tile = BIT(24), amx_int8 = BIT(25);
    if (has(saved, tiles) && has(seven.edx, amx_tile | amx_int8))
        features |= NBL_CPU_AMX;
    return features;
}

/* Intel lists caches in leaf 4 and AMD in leaf 0x8000001d, in the same form. */
static size_t cache_size(uint32_t level)
{
    enum { NONE = 0, INSTRUCTIONS = 2 };
    const uint32_t number = (cpuid(4, 0).eax & 31) != NONE ? 4 : 0x8000001d;
    for (uint32_t i = 0; i < 8; i++) {
        const leaf cache = cpuid(number, i);
        const uint32_t kind = cache.eax & 31;
        if (kind != NONE && kind != INSTRUCTIONS && (cache.eax >> 5 & 7) == level) {
            const size_t ways = (cache.ebx >> 22) + 1, partitions = (cache.ebx >> 12 & 1023) + 1;
            return ways * partitions * ((cache.ebx & 4095) + 1) * ((size_t)cache.ecx + 1);
        }
    }
    return 0;
}

static nbl_cpu_kind detect_kind(void)
{
    enum { ZEN = 0x17, ZEN_5 = 0x1a };
    const uint32_t signature = cpuid(1, 0).eax;
    const uint32_t family = (signature >> 8 & 15) + (signature >> 20 & 255);
    if (cpuid(0, 0).ebx != signature_AMD_ebx || family < ZEN)
        return NBL_OTHER_CPU;
    return family >= ZEN_5 ? NBL_ZEN_5 : NBL_ZEN;
}

nbl_cpu nbl_detect_cpu(void)
{
    return (nbl_cpu){detect_features(), cache_size(1), cache_size(2), detect_kind()};
}

/* Leave to use AMX enlarges every signal frame in the process, so it is asked for only when a
 * kernel is about to need it. */
uint32_t nbl_request_features(uint32_t features)
{
    static atomic_bool granted;
    if (!(features & NBL_CPU_AMX) || granted)
        return 0;
#ifdef __linux__
    enum { ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
    if (syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0)
        granted = true;
#endif
    return granted ? 0 : NBL_CPU_AMX;
}
