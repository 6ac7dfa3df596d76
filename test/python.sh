#!/usr/bin/env bash
# The tests of the Python package, which `./quickstart test` installs in build/venv.
# shellcheck source=test/common.sh
. "${srcdir:-.}/test/common.sh"

if [[ ! -x venv/bin/pytest ]]; then
    echo 'The Python package is not installed here; ./quickstart test does that.'
    exit 77
fi
export PYTHONDONTWRITEBYTECODE=1
venv/bin/pytest -q -rfEp "$srcdir/python/tests" | sed 's/^PASSED/[       OK ]/'
