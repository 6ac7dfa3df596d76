/* What the library makes of a CPU. This program has its own copy of cpu.c, from a build that lacks
 * some kernels, and tells it of a CPU that has everything. */
#undef NBL_BUILT_ISAS
#define NBL_BUILT_ISAS " avx2 avx512vnni neon dotprod"
#include "micro/cpu/cpu.c" /* NOLINT(bugprone-suspicious-include) */

#include "harness.h"
#include "micro/cpu/listed_caches.h"

#include <ftw.h>
#include <sys/stat.h>

nbl_cpu nbl_detect_cpu(void)
{
    return (nbl_cpu){.features = ALL_FEATURES, .l1 = 64, .l2 = 3 << 20};
}

uint32_t nbl_request_features(uint32_t features NBL_UNUSED) { return 0; }

TEST(only_sets_with_kernels_are_named)
{
    static const char *const capped_and_named[][2] = {
        {"i8mm", "dotprod"}, {"dotprod", "dotprod"}, {"neon", "neon"},        {"amx", "avx512vnni"},
        {"avxvnni", "avx2"}, {"avx512", "avx2"},     {"portable", "portable"}};
    for (size_t i = 0; i < NBL_COUNT(capped_and_named); i++) {
        assert_ok(nbl_set_isa(capped_and_named[i][0]));
        assert_string_equal(nbl_get_isa(), capped_and_named[i][1]);
    }
}

TEST(an_absurd_cache_size_is_ignored)
{
    assert_int_equal(nbl_cache_size(1), 32 << 10);
    assert_int_equal(nbl_cache_size(2), 3 << 20);
}

/* Makes the folders on the way too. */
static void write_line(const char *folder, const char *name, const char *line)
{
    char path[LONGEST_LINE];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *const file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", line);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *status NBL_UNUSED, int type NBL_UNUSED,
                        struct FTW *place NBL_UNUSED)
{
    return remove(path);
}

TEST(listed_caches_are_a_big_cores_share)
{
    static const char *const names[] = {"level", "type", "size", "shared_cpu_list"};
    static const char *const caches[][5] = {
        {"cpu0/cache/index0", "1", "Data", "32K", "0"},
        {"cpu11/cache/index0", "1", "Data", "128K", "11"},
        {"cpu11/cache/index1", "1", "Instruction", "192K", "11"},
        {"cpu11/cache/index2", "2", "Unified", "12288K", "7,9-11"},
        {"cpu11/cache/index3", "3", "Unified", "32768K", "0-11"}};
    char root[] = "cpus-XXXXXX", folder[LONGEST_LINE / 2];
    assert_non_null(mkdtemp(root));
    nbl_cpu unlisted = {0}, listed = {0};
    read_listed_caches(root, &unlisted);
    write_line(root, "online", "0-7,9-11");
    for (size_t i = 0; i < NBL_COUNT(caches); i++) {
        snprintf(folder, sizeof folder, "%s/%s", root, caches[i][0]);
        for (size_t j = 0; j < NBL_COUNT(names); j++)
            write_line(folder, names[j], caches[i][j + 1]);
    }
    read_listed_caches(root, &listed);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    assert_int_equal(unlisted.l1 | unlisted.l2, 0);
    assert_int_equal(listed.l1, 128 << 10);
    assert_int_equal(listed.l2, 3 << 20);
}

/* It runs no kernel, and the CPU that it sees is not the real one, so it ignores --isa. */
int main(void)
{
    const struct CMUnitTest cpus[] = {CASE(only_sets_with_kernels_are_named),
                                      CASE(an_absurd_cache_size_is_ignored),
                                      CASE(listed_caches_are_a_big_cores_share)};
    RUN_ONCE(cpus);
    return finish_tests();
}
