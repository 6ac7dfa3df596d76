#!/usr/bin/env bash
# Compiles and runs every C example in the given pages, or in the README and docs/. An example
# without main is the body of one, after the usual headers. Each must exit with status 0.
# shellcheck source=test/common.sh
. "${srcdir:-.}/test/common.sh"

(($#)) || set -- "$srcdir/README.md" "$srcdir"/docs/*.md
# shellcheck disable=SC2016 # Markdown fences
awk -v folder="$scratch" '
    FNR == 1 { page = FILENAME; sub(/.*\//, "", page) }
    inside && /^ *```/ {
        inside = 0
        if (body !~ /int main *\(/)
            body = "#include <narrowblas.h>\n#include <stdio.h>\n#include <stdlib.h>\n" \
                "#include <string.h>\n" includes "int main(void) {\n" body "}\n"
        printf "%s", body >file
        close(file)
    }
    inside { body = body $0 "\n" }
    inside && /^ *#include/ { includes = includes $0 "\n" }
    /^ *```c *$/ {
        inside = 1
        file = folder "/" page "-" FNR ".c"
        includes = ""
        body = "#line " FNR + 1 " \"" FILENAME "\"\n"
    }' "$@"

read -ra cc <<<"${CC:-cc}"
libraries=()
for name in narrowblas narrowblas-aocl narrowblas-mkl; do
    [[ ! -e lib$name.la ]] || libraries+=("-l$name")
done
for example in "$scratch"/*.c; do
    "${cc[@]}" -std=gnu11 -Wall -Wextra -Werror -Wno-unused -I"$srcdir/include" "$example" \
        -L.libs -Wl,-rpath,"$PWD/.libs" "${libraries[@]}" -pthread -lm -o "${example%.c}"
    (cd "$scratch" && expect 0 '^ran$' sh -c "./$(basename "$example" .c) && printf '\nran\n'")
done
