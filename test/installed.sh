#!/usr/bin/env bash
# Installs under a DESTDIR, builds and runs outside programs against that, and uninstalls.
# shellcheck source=test/common.sh
. "${srcdir:-.}/test/common.sh"

root=$scratch/root outside=$srcdir/test/outside program=$scratch/program
export MAKEFLAGS='' # a test gets no share of the jobs
"$MAKE" -s install DESTDIR="$root" >/dev/null
lib=$(dirname "$(find "$root" -name libnarrowblas.la)")
standin=$lib/narrowblas/aocl
if [[ ! -e $lib/libnarrowblas.so || ! -e $lib/libnarrowblas.a ]]; then
    echo "This needs both the shared and the static libraries."
    exit 77
fi
export LD_LIBRARY_PATH=$lib
strict=(-Wall -Wextra -Werror)
flags() { PKG_CONFIG_PATH=$lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1 pkg-config "$@"; }
read -ra cc <<<"$CC"
read -ra native < <(flags --cflags --libs narrowblas)
read -ra static < <(flags --cflags --libs --static narrowblas)
read -ra face < <(flags --cflags --libs narrowblas-aocl)

expect 0 'narrowblas,.*,yes' "$(find "$root" -name narrowblas-bench)" --shape 2x3x4 --csv --seconds 0

# Each library exports only its own names, and needs little.
prefixes() { nm -D --defined-only "$1" | awk '{ sub(/_.*/, "", $3); print $3 }' | sort -u | xargs; }
needs() { objdump -p "$lib"/*.so "$standin"/lib/*.so | awk '/NEEDED/ { print $2 }' | grep -cvE '^(lib(c|m|dl|pthread)|ld-.*)\.so'; }
expect 0 '^nbl$' prefixes "$lib/libnarrowblas.so"
expect 0 '^aocl$' prefixes "$lib/libnarrowblas-aocl.so"
expect 0 '^cblas dnnl$' prefixes "$lib/libnarrowblas-mkl.so"
expect 0 '^ggml$' prefixes "$lib/libggml-narrowblas.so"
expect 0 '^CreateEpFactories ReleaseEpFactory$' prefixes "$lib/libnarrowblas-onnxruntime.so"
expect 0 '^aocl bli$' prefixes "$standin/lib/libblis.so"
expect 0 'SONAME +libblis.so.5$' objdump -p "$standin/lib/libblis.so"
expect 1 '^0$' needs

"${cc[@]}" "${strict[@]}" -std=c99 -pedantic "$srcdir/examples/first.c" "${native[@]}" -o "$program"
expect 0 49152 "$program"
"${cc[@]}" "$srcdir/examples/first.c" "${static[@]/#-lnarrowblas/-l:libnarrowblas.a}" -o "$program"
expect 0 49152 env LD_LIBRARY_PATH= "$program"

cmake -S "$outside" -B "$scratch/cmake" -DCMAKE_C_COMPILER="${cc[0]}" -Dnarrowblas_DIR="$lib/cmake/narrowblas" >/dev/null
cmake --build "$scratch/cmake" >/dev/null
for linked in narrowblas static; do
    expect 0 '^-16256 ' "$scratch/cmake/native-$linked"
done
for linked in aocl aocl-static; do
    expect 0 '^sum 1024 on 1 thread' "$scratch/cmake/client-$linked"
done

"${cc[@]}" "${strict[@]}" "$outside/unload.c" "${native[0]}" -ldl -o "$program"
for library in "$lib/libnarrowblas-aocl.so" "$standin/lib/libblis.so"; do
    expect 0 '^3 rounds' env NBL_NUM_THREADS=2 "$program" "$library"
done

# The version is the same wherever it is written.
version=$(flags --modversion narrowblas)
header_version() { awk '/^#define NBL_VERSION_(MAJOR|MINOR|PATCH)/ { print $3 }' "$srcdir/include/narrowblas/core.h" | paste -sd.; }
expect 0 "^$version$" header_version
expect 0 "^## $version$" cat "$srcdir/CHANGELOG.md"
expect 0 'SONAME +libnarrowblas.so.0$' objdump -p "$lib/libnarrowblas.so.$version"

# A client of MKL has our threads or its own OpenMP's, and never both.
for linked in mkl mkl-static; do
    expect 0 '^sum 2055 on 1 thread' "$scratch/cmake/client-$linked"
done
expect 0 '^sum 2055 on 2 thread' env NBL_NUM_THREADS=2 "$scratch/cmake/client-mkl"
expect 0 '^narrowblas: ignoring a setting: NBL_ISA' env NBL_ISA=avx3 "$scratch/cmake/client-mkl"
read -ra mkl < <(flags --cflags --libs narrowblas-mkl)
"${cc[@]}" "${strict[@]}" -DILP64 -fopenmp "$outside/mkl_client.c" "${mkl[@]}" -o "$program"
expect 0 '^sum 2055 on 3 thread' env NBL_NUM_THREADS=2 "$program"
expect 0 "with 3 of the host's OpenMP threads" env NBL_VERBOSE=1 "$program"

# A client of AOCL: on the stand-in, then beside a stock BLAS with either header first.
"${cc[@]}" "${strict[@]}" -DFIRST='<blis.h>' -DSECOND='<blis.h>' "$outside/client.c" \
    -I"$standin/include" -L"$standin/lib" -Wl,--disable-new-dtags,-rpath,"$standin/lib" -lblis -o "$program"
mkdir "$scratch/other"
"${cc[@]}" -shared -x c - -Wl,-soname,libblis.so.5 -o "$scratch/other/libblis.so.5" <<<'int other_blis;'
expect 0 '^sum 1024 ' env LD_LIBRARY_PATH="$scratch/other" "$program"
expect 0 '^sum 1024 on 1 thread' env OMP_NUM_THREADS=2 "$program"
expect 0 '^sum 1024 on 3 thread' env BLIS_NUM_THREADS=3 "$program"
expect 0 '^sum 1024 on 3 thread' env BLIS_JC_NT=3 BLIS_NUM_THREADS=2 "$program"
expect 0 '^sum 1024 on 3 thread' env NBL_NUM_THREADS=3 "$program"
expect 0 '^libblis: ignoring a setting: NBL_ISA' env NBL_ISA=avx3 "$program"
expect 0 '^sum 1024 on 1 thread' env BLIS_JC_NT=1 BLIS_NUM_THREADS=3 "$program"

"${cc[@]}" "${strict[@]}" -DWITH_NATIVE "$outside/client.c" "${face[@]}" "${native[@]}" -o "$program"
expect 0 '^sum 1024 on 3 thread' "$program" 3
expect 0 '^sum 1024 on 3 thread' env BLIS_IC_NT=3 "$program" 1

export OPENBLAS_NUM_THREADS=1
beside() {
    "${cc[@]}" "${strict[@]}" -DWITH_SDOT -DFIRST="<$1>" -DSECOND="<$2>" "$outside/client.c" "${@:3}" -lm -o "$program"
}
read -ra openblas < <(pkg-config --cflags --libs openblas)
for headers in 'cblas.h narrowblas-aocl.h' 'narrowblas-aocl.h cblas.h'; do
    beside "${headers% *}" "${headers#* }" "${face[@]}" "${openblas[@]}"
    expect 0 '^sum 1024 .* sdot 11$' "$program"
done
for headers in 'blis.h narrowblas-aocl.h' 'narrowblas-aocl.h blis.h'; do
    beside "${headers% *}" "${headers#* }" -Wno-unused "${face[@]}" -lblis
    expect 0 '^sum 1024 on 1 thread.* sdot 11$' "$program"
    expect 0 '^sum 1024 on 3 thread' "$program" 3
done
beside blis.h narrowblas-aocl.h -Wno-unused "${face[0]}" -lblis -DWEAKLY
expect 0 '^sum 1024 .* sdot 11$' env LD_PRELOAD="$lib/libnarrowblas-aocl.so" "$program"

"$MAKE" -s uninstall DESTDIR="$root" >/dev/null
left() { find "$root" \( -not -type d -o -name narrowblas \) | wc -l; }
expect 0 '^0$' left
