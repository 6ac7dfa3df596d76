#!/usr/bin/env bash
# The tests count and deny calls of aligned_alloc, so the library must allocate in no other way.
# shellcheck source=test/common.sh
. "${srcdir:-.}/test/common.sh"

allocators() {
    nm -u .libs/libcore.a .libs/libface.a .libs/libmkl.a |
        grep -oE '[ _]((aligned_|m|c|re|v)alloc|reallocarray|(posix_)?memalign|strn?dup|getline|getdelim|mmap(64)?)$' |
        cut -c2- | sort -u | xargs
}
expect 0 '^aligned_alloc$' allocators
