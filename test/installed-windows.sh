#!/usr/bin/env bash
# Checks a Windows installation under the given prefix. test/windows makes one and runs this.
# shellcheck source=test/common.sh
. "${srcdir:-.}/test/common.sh"

root=$1 host=x86_64-w64-mingw32 program=$scratch/program.exe
export WINEPATH=$root/bin
run() { wine "$@" | tr -d '\r'; }
mapfile -t binaries < <(find "$root" -name '*.dll' -o -name '*.exe')

# Each library exports only its own names, and needs only the system's libraries.
exports() { $host-objdump -p "$1" | awk '/Name Pointer\] Table/ { on = 1; next } !NF { on = 0 } on { print $NF }'; }
prefixes() { exports "$(find "$root" -name "$1")" | sed 's/_.*//' | sort -u | xargs; }
needs() { $host-objdump -p "${binaries[@]}" | awk '/DLL Name/ { print tolower($3) }' | sort -u | xargs; }
expect 0 '^aocl$' prefixes libnarrowblas-aocl-0.dll
expect 0 '^aocl bli$' prefixes libblis-5.dll
expect 0 '^cblas dnnl$' prefixes libnarrowblas-mkl-0.dll
expect 0 '^ggml$' prefixes libggml-narrowblas.dll
expect 0 '^CreateEpFactories ReleaseEpFactory$' prefixes libnarrowblas-onnxruntime.dll
expect 0 '^api-ms-win-core-synch-l1-2-0.dll kernel32.dll msvcrt.dll$' needs
on_linux() { nm -D --defined-only ../../.libs/libnarrowblas.so | awk '{ print $3 }' | sort; }
diff <(on_linux) <(exports "$root/bin/libnarrowblas-0.dll" | sort)

# No wide vector is moved in a way that needs an aligned address, whatever gcc did with the stack.
aligned_moves() { $host-objdump -d "$root/bin/libnarrowblas-0.dll" | grep -cE 'vmov(dqa|ap[sd]).*[yz]mm'; }
expect 1 '^0$' aligned_moves

expect 0 '^s8s8s32,narrowblas,.*,2,.*,yes,' run "$root/bin/narrowblas-bench.exe" --csv --seconds 0 \
    --alone --threads 2 --shape 64x256x256
$host-gcc -std=c99 -pedantic -Wall -Werror "$srcdir/examples/first.c" -I"$root/include" \
    -L"$root/lib" -lnarrowblas -o "$program"
expect 0 49152 run "$program"

mkdir "$scratch/project"
cat >"$scratch/project/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.13)
project(first C)
find_package(narrowblas REQUIRED)
add_executable(first "$srcdir/examples/first.c")
target_link_libraries(first narrowblas::narrowblas)
END
cmake -S "$scratch/project" -B "$scratch/cmake" -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_C_COMPILER=$host-gcc \
    -Dnarrowblas_DIR="$root/lib/cmake/narrowblas" >/dev/null
cmake --build "$scratch/cmake" >/dev/null
expect 0 49152 run "$scratch/cmake/first.exe"

# As Microsoft's compiler sees the headers, linked through an import library made from the .def.
status_of() { "$@" || echo $?; }
cp "$srcdir/test/outside/msvc_client.c" "$scratch"
cd "$scratch"
llvm-dlltool -m i386:x86-64 -d "$root/lib/narrowblas.def" -l narrowblas.lib
printf 'LIBRARY kernel32.dll\nEXPORTS\nExitProcess\n' >kernel32.def
llvm-dlltool -m i386:x86-64 -d kernel32.def -l kernel32.lib
for language in -TP -TC; do
    clang --driver-mode=cl --target=x86_64-pc-windows-msvc $language -W4 -WX -GS- -c -I"$root/include" \
        -clang:-ffreestanding -clang:-pedantic msvc_client.c
    lld-link -nodefaultlib -entry:start -subsystem:console msvc_client.obj {narrowblas,kernel32}.lib -out:"$program"
    expect 0 '^42$' status_of wine "$program"
done
