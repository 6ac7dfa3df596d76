"""libnarrowblas-mkl beside the real MKL and oneDNN, on inputs that those get right: unsigned values
stay below 128, where their pairs of products cannot saturate, and k is short."""

import ctypes
import itertools
import os
import sys
from ctypes import c_char, c_float, c_int, c_int8, c_int64, c_size_t, c_uint8, c_void_p
from pathlib import Path

import numpy as np
import pytest

ROWS, COLUMNS, PLAIN, TRANSPOSED, PACKED, A, B = 101, 102, 111, 112, 151, 161, 162
FACTORS = [(1, 0), (1, 1), (0, 1), (0.5, 0), (-0.37, 2.5), (300, -1)]
SATURATING = 1e6, 0  # which oneDNN gets wrong


@pytest.fixture(scope="module")
def ours(libraries):
    return ctypes.CDLL(libraries / "libnarrowblas-mkl.so")


@pytest.fixture(scope="module")
def mkl():
    os.environ["MKL_THREADING_LAYER"] = "SEQUENTIAL"
    return ctypes.CDLL(next(Path(sys.prefix, "lib").glob("libmkl_rt.so*")))


def address(x):
    return c_void_p(x.ctypes.data)


def stored(rng, values, by_rows):
    """The matrix with a gap after each stored line, and its leading dimension."""
    lines = np.pad(values if by_rows else values.T, ((0, 0), (0, rng.integers(4))))
    return np.ascontiguousarray(lines), lines.shape[1]


def random_values(rng, signed, shape):
    values = rng.integers(-64 if signed else 0, 64 if signed else 128, shape)
    return values.astype(np.int8 if signed else np.uint8)


def packed(library, suffix, integer, layout, identifier, trans, sizes, x, ld):
    get_size = getattr(library, "cblas_gemm_s8u8s32_pack_get_size" + suffix)
    get_size.restype = c_size_t
    buffer = np.empty(get_size(identifier, *sizes), np.uint8)
    pack = getattr(library, "cblas_gemm_s8u8s32_pack" + suffix)
    pack(layout, identifier, trans, *sizes, address(x), integer(ld), address(buffer))
    return buffer


@pytest.mark.parametrize("layout", [ROWS, COLUMNS])
@pytest.mark.parametrize("packs", ["", "a", "b", "ab"])
@pytest.mark.parametrize(("suffix", "integer"), [("", c_int), ("", c_int64), ("_64", c_int64)])
def test_mkl_agrees(ours, mkl, rng, layout, packs, suffix, integer):
    for (alpha, beta), offsetc in itertools.product([*FACTORS, SATURATING], [171, 172, 173]):
        m, n, k = map(int, rng.integers(1, 70, 3))
        transa, transb = map(int, rng.choice([PLAIN, TRANSPOSED], 2))
        by_rows, sizes = layout == ROWS, [integer(m), integer(n), integer(k)]
        a, lda = stored(rng, random_values(rng, not by_rows, (m, k)), by_rows == (transa == PLAIN))
        b, ldb = stored(rng, random_values(rng, by_rows, (k, n)), by_rows == (transb == PLAIN))
        c, ldc = stored(rng, rng.integers(-(10**8), 10**8, (m, n), np.int32), by_rows)
        co = rng.integers(-(10**8), 10**8, {171: n, 172: m, 173: 1}[offsetc], np.int32)
        ao, bo = map(c_int8, rng.integers(-128, 128, 2))

        results = []
        for library in ours, mkl:
            how = library, suffix, integer, layout
            x = packed(*how, A, transa, sizes, a, lda) if "a" in packs else a
            y = packed(*how, B, transb, sizes, b, ldb) if "b" in packs else b
            results.append(c.copy())
            getattr(library, "cblas_gemm_s8u8s32" + ("_compute" if packs else "") + suffix)(
                layout,
                integer(PACKED if "a" in packs else transa),
                integer(PACKED if "b" in packs else transb),
                offsetc,
                *sizes,
                c_float(alpha),
                *(address(x), integer(lda), ao),
                *(address(y), integer(ldb), bo),
                c_float(beta),
                *(address(results[-1]), integer(ldc), address(co)),
            )
        assert not np.array_equal(results[0], c)
        np.testing.assert_array_equal(*results, err_msg=f"{alpha=} {beta=} {offsetc=}")


@pytest.mark.parametrize("name", ["dnnl_gemm_u8s8s32", "dnnl_gemm_s8s8s32"])
def test_onednn_agrees(ours, rng, name):
    onednn, signed = ctypes.CDLL("libdnnl.so"), name.endswith("s8s8s32")
    for (alpha, beta), flags in itertools.product(FACTORS, itertools.product("NT", "nt", "RCF")):
        m, n, k = map(int, rng.integers(1, 70, 3))
        a, lda = stored(rng, random_values(rng, signed, (m, k)), flags[0] == "N")
        b, ldb = stored(rng, random_values(rng, True, (k, n)), flags[1] == "n")
        c, ldc = stored(rng, rng.integers(-(10**4), 10**4, (m, n), np.int32), True)
        co = rng.integers(-(10**4), 10**4, {"R": n, "C": m, "F": 1}[flags[2]], np.int32)
        ao, bo = c_uint8(rng.integers(64)), c_int8(rng.integers(-64, 64))

        results = []
        for library in ours, onednn:
            results.append(c.copy())
            status = getattr(library, name)(
                *(c_char(flag.encode()) for flag in flags),
                *map(c_int64, (m, n, k)),
                c_float(alpha),
                *(address(a), c_int64(lda), ao),
                *(address(b), c_int64(ldb), bo),
                c_float(beta),
                *(address(results[-1]), c_int64(ldc), address(co)),
            )
            assert status == 0
        # How oneDNN rounds a fraction depends on the CPU, and it may do so in f32.
        slack = {"rtol": 0} if alpha == 1 else {"rtol": 1e-6, "atol": 1}
        np.testing.assert_allclose(*results, **slack, err_msg=f"{alpha=} {beta=} {flags=}")
