ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include config.h -I$(srcdir)/include -I$(srcdir)/src
WARNINGS = -Wall -Wextra -Wpedantic -Wconversion -Wno-sign-conversion -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wcast-qual -Wdouble-promotion -Wformat=2 -Wundef -Wvla \
	$(FALSE_WARNINGS) $(WERROR)
# A product and a sum are fused only where a kernel asks, so that results do not vary by compiler.
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -ffp-contract=off $(WARNINGS)
# The convenience libraries' objects serve the static libraries too, so libtool's second pass is
# not needed. A library that is to be installed in static form as well clears this.
AM_LIBTOOLFLAGS = --tag=disable-static

# What configure does to the user's flags (m4/nbl_flags.m4), for those given to make.
without = $(patsubst -Ofast,-O3,$(filter-out $(1),$(2)))
override CC := $(call without,$(FLOAT_FLAGS),$(CC))
override CPPFLAGS := $(call without,$(FLOAT_FLAGS) $(TARGET_FLAGS),$(CPPFLAGS))
override CFLAGS := $(call without,$(FLOAT_FLAGS) $(TARGET_FLAGS),$(CFLAGS))
override LDFLAGS := $(call without,$(FLOAT_FLAGS) $(TARGET_FLAGS),$(LDFLAGS))

EXTRA_DIST = CHANGELOG.md CONTRIBUTING.md LICENSE README.md docs quickstart \
	bench/model_layers.py bench/plot.py bench/python_speed.py bench/search_recall.py \
	bench/search_speed.py bench/time_ctranslate2.py bench/time_ggml.py bench/time_llama.py

## The library

include_HEADERS = include/narrowblas.h include/narrowblas-aocl.h include/narrowblas-mkl.h
pkginclude_HEADERS = \
	include/narrowblas/batch.h include/narrowblas/blocks.h include/narrowblas/codebook.h \
	include/narrowblas/core.h include/narrowblas/epilogue.h include/narrowblas/int8.h \
	include/narrowblas/lut.h include/narrowblas/search.h include/narrowblas/sparse.h \
	include/narrowblas/xnor.h
pkgconfig_DATA = pkg/narrowblas.pc pkg/narrowblas-aocl.pc pkg/narrowblas-mkl.pc
cmakedir = $(libdir)/cmake/narrowblas
cmake_DATA = pkg/narrowblas-config.cmake pkg/narrowblas-config-version.cmake

noinst_LTLIBRARIES = libcore.la libface.la
libcore_la_CFLAGS = $(AM_CFLAGS)
libcore_la_LIBADD = -lm
libcore_la_SOURCES = \
	src/base/base.h src/base/bits.c src/base/bits.h src/base/finite.c src/base/finite.h \
	src/base/optional.h src/base/shuffle.c src/base/shuffle.h src/base/status.c \
	src/gemm/batch.c src/gemm/check.c src/gemm/check.h src/gemm/cpu_count.c src/gemm/cpu_count.h \
	src/gemm/driver.c src/gemm/driver.h src/gemm/gather.c src/gemm/gather.h src/gemm/job.h \
	src/gemm/overflow.c src/gemm/overflow.h src/gemm/pool.c src/gemm/pool.h src/gemm/queue.c \
	src/gemm/queue.h src/gemm/region.h src/gemm/scheduler.c src/gemm/scheduler.h src/gemm/threads.c \
	src/gemm/threads.h src/gemm/weights.c \
	src/gemm/blocks/blocks_activations.c src/gemm/blocks/blocks_activations.h \
	src/gemm/blocks/blocks_floats.c src/gemm/blocks/blocks_gemm.c src/gemm/blocks/blocks_gemm.h \
	src/gemm/blocks/blocks_operand.c src/gemm/blocks/blocks_operand.h \
	src/gemm/blocks/blocks_weights.c src/gemm/blocks/blocks_weights.h \
	src/gemm/codebook/codebook_decoder.c src/gemm/codebook/codebook_decoder.h \
	src/gemm/codebook/codebook_dequantise.c src/gemm/codebook/codebook_gemm.c \
	src/gemm/codebook/codebook_gemm.h src/gemm/codebook/codebook_quantise.c \
	src/gemm/codebook/codebook_quantise.h src/gemm/codebook/codebook_weights.c \
	src/gemm/codebook/codebook_weights.h src/gemm/codebook/decoded_block.c \
	src/gemm/codebook/decoded_block.h src/gemm/codebook/decoded_gemm.c \
	src/gemm/codebook/decoded_gemm.h \
	src/gemm/int8/int8_across.c src/gemm/int8/int8_block.c src/gemm/int8/int8_block.h \
	src/gemm/int8/int8_columns.c src/gemm/int8/int8_gemm.c src/gemm/int8/int8_gemm.h \
	src/gemm/int8/int8_groups.c src/gemm/int8/int8_groups.h src/gemm/int8/int8_lines.c \
	src/gemm/int8/int8_problem.h src/gemm/int8/int8_quantise.c src/gemm/int8/int8_spans.c \
	src/gemm/int8/int8_spans.h src/gemm/int8/int8_weights.c src/gemm/int8/int8_workspace.c \
	src/gemm/int8/int8_workspace.h \
	src/gemm/lut/lut_block.c src/gemm/lut/lut_block.h src/gemm/lut/lut_chain.c \
	src/gemm/lut/lut_dense.c src/gemm/lut/lut_gemm.c src/gemm/lut/lut_gemm.h \
	src/gemm/lut/lut_problem.h src/gemm/lut/lut_weights.c \
	src/gemm/search/lists.c src/gemm/search/lists.h src/gemm/search/rescore.c \
	src/gemm/search/scaled_gemm.c src/gemm/search/scaled_gemm.h src/gemm/search/search.c \
	src/gemm/search/selection.c src/gemm/search/selection.h \
	src/gemm/sparse/sparse_gemm.c src/gemm/sparse/sparse_gemm.h src/gemm/sparse/sparse_gru.c \
	src/gemm/sparse/sparse_weights.c \
	src/gemm/xnor/xnor_bits.c src/gemm/xnor/xnor_block.c src/gemm/xnor/xnor_block.h \
	src/gemm/xnor/xnor_conv.c src/gemm/xnor/xnor_gemm.c src/gemm/xnor/xnor_gemm.h \
	src/gemm/xnor/xnor_image.c src/gemm/xnor/xnor_image.h src/gemm/xnor/xnor_patches.c \
	src/gemm/xnor/xnor_weights.c \
	src/micro/blocks/blocks_body.h src/micro/blocks/blocks_decode_body.h \
	src/micro/blocks/blocks_expand_body.h src/micro/blocks/blocks_factors_body.h \
	src/micro/blocks/blocks_kernels.c src/micro/blocks/blocks_kernels.h \
	src/micro/blocks/blocks_kinds_body.h src/micro/blocks/blocks_panel.h \
	src/micro/blocks/blocks_portable.c src/micro/blocks/blocks_quantise_body.h \
	src/micro/blocks/blocks_runs_body.h src/micro/blocks/blocks_tile_body.h \
	src/micro/codebook/codebook_body.h src/micro/codebook/codebook_fit.h \
	src/micro/codebook/codebook_fit_body.h src/micro/codebook/codebook_fit_portable.c \
	src/micro/codebook/codebook_kernels.c src/micro/codebook/codebook_kernels.h \
	src/micro/codebook/codebook_methods_body.h src/micro/codebook/codebook_panel_body.h \
	src/micro/codebook/codebook_portable.c src/micro/codebook/codebook_round_body.h \
	src/micro/codebook/codebook_slice_body.h \
	src/micro/cpu/cpu.c src/micro/cpu/cpu.h src/micro/cpu/runs.h src/micro/cpu/settings.h \
	src/micro/cpu/vector.h src/micro/cpu/vector_avx512vnni.h src/micro/cpu/vector_avxvnni.h \
	src/micro/cpu/vector_dotprod.h src/micro/cpu/vector_i8mm.h src/micro/cpu/vector_portable.h \
	src/micro/epilogue/activation_body.h src/micro/epilogue/convert_body.h \
	src/micro/epilogue/elementwise_body.h src/micro/epilogue/epilogue_body.h \
	src/micro/epilogue/epilogue_kernels.c src/micro/epilogue/epilogue_kernels.h \
	src/micro/epilogue/epilogue_ops_body.h src/micro/epilogue/epilogue_portable.c \
	src/micro/epilogue/integer_ops_body.h src/micro/epilogue/planes_body.h \
	src/micro/epilogue/quantise_body.h src/micro/epilogue/quantise_lines_body.h \
	src/micro/int8/int8_body.h src/micro/int8/int8_dot_body.h src/micro/int8/int8_groups_body.h \
	src/micro/int8/int8_kernels.c src/micro/int8/int8_kernels.h src/micro/int8/int8_lines_body.h \
	src/micro/int8/int8_native_body.h src/micro/int8/int8_portable.c \
	src/micro/int8/int8_prepare_body.h src/micro/int8/int8_proof_body.h \
	src/micro/int8/int8_runs_body.h src/micro/int8/int8_runs_tile.h src/micro/int8/int8_sums_body.h \
	src/micro/int8/int8_terms_body.h \
	src/micro/lut/lut_body.h src/micro/lut/lut_chain_body.h src/micro/lut/lut_kernels.c \
	src/micro/lut/lut_kernels.h src/micro/lut/lut_line_body.h src/micro/lut/lut_mask_body.h \
	src/micro/lut/lut_portable.c src/micro/lut/lut_select_body.h src/micro/lut/lut_table_body.h \
	src/micro/search/merit_body.h src/micro/search/rescore_body.h src/micro/search/scaled_body.h \
	src/micro/search/search_kernels.c src/micro/search/search_kernels.h \
	src/micro/search/search_portable.c \
	src/micro/sparse/sparse_body.h src/micro/sparse/sparse_gru_body.h \
	src/micro/sparse/sparse_kernels.c src/micro/sparse/sparse_kernels.h \
	src/micro/sparse/sparse_narrow_body.h src/micro/sparse/sparse_portable.c \
	src/micro/xnor/xnor_count_body.h src/micro/xnor/xnor_kernels.c src/micro/xnor/xnor_kernels.h \
	src/micro/xnor/xnor_pack_body.h src/micro/xnor/xnor_portable.c src/micro/xnor/xnor_strips.h \
	src/micro/xnor/xnor_table_body.h src/micro/xnor/xnor_transpose_body.h \
	src/reorder/blocks_layout.c src/reorder/blocks_layout.h src/reorder/codebook_grid.c \
	src/reorder/codebook_grid.h src/reorder/codebook_layout.c src/reorder/codebook_layout.h \
	src/reorder/gguf.c src/reorder/gguf.h src/reorder/header.c src/reorder/header.h \
	src/reorder/indices.c src/reorder/indices.h src/reorder/int8_layout.c src/reorder/int8_layout.h \
	src/reorder/lut_activations.c src/reorder/lut_activations.h src/reorder/lut_chain_layout.c \
	src/reorder/lut_chain_layout.h src/reorder/lut_layout.c src/reorder/lut_layout.h \
	src/reorder/lut_pack.c src/reorder/packed.c src/reorder/packed.h src/reorder/sparse_layout.h \
	src/reorder/xnor_layout.c src/reorder/xnor_layout.h \
	src/sparse/bsr.c src/sparse/dense.c src/sparse/dense.h src/sparse/index.c src/sparse/index.h \
	src/sparse/pack.c src/sparse/pack.h src/sparse/prune.c src/sparse/sources.h \
	src/sparse/traverse.c src/sparse/traverse.h

if ON_X86
libcore_la_SOURCES += \
	src/micro/codebook/codebook_avx512.h src/micro/cpu/detect_x86.c src/micro/cpu/vector_avx2.h \
	src/micro/cpu/vector_avx512.h src/micro/cpu/vector_avx512vbmi.h \
	src/micro/int8/int8_avx512vnni.h src/micro/int8/int8_sign_body.h src/micro/lut/lut_dense_body.h
else
if ON_ARM
libcore_la_SOURCES += src/micro/cpu/detect_arm.c src/micro/int8/int8_sdot.h src/micro/cpu/vector_neon.h
else
libcore_la_SOURCES += src/micro/cpu/detect_portable.c
endif
endif

## One convenience library for each instruction set carries its flags.

if HAVE_AVX2
noinst_LTLIBRARIES += libavx2.la
libcore_la_LIBADD += libavx2.la
libavx2_la_CFLAGS = $(AM_CFLAGS) $(AVX2_CFLAGS)
libavx2_la_SOURCES = \
	src/micro/blocks/blocks_avx2.c src/micro/codebook/codebook_avx2.c \
	src/micro/codebook/codebook_fit_avx2.c src/micro/epilogue/epilogue_avx2.c \
	src/micro/int8/int8_avx2.c src/micro/int8/int8_pack_avx2.c src/micro/int8/int8_plain_avx2.c \
	src/micro/int8/int8_runs_avx2.c src/micro/lut/lut_avx2.c src/micro/lut/lut_dense_avx2.c \
	src/micro/search/search_avx2.c src/micro/sparse/sparse_avx2.c src/micro/xnor/xnor_avx2.c
endif

if HAVE_AVXVNNI
noinst_LTLIBRARIES += libavxvnni.la
libcore_la_LIBADD += libavxvnni.la
libavxvnni_la_CFLAGS = $(AM_CFLAGS) $(AVXVNNI_CFLAGS)
libavxvnni_la_SOURCES = src/micro/blocks/blocks_avxvnni.c src/micro/int8/int8_avxvnni.c
endif

if HAVE_AVX512
noinst_LTLIBRARIES += libavx512.la
libcore_la_LIBADD += libavx512.la
libavx512_la_CFLAGS = $(AM_CFLAGS) $(AVX512_CFLAGS)
libavx512_la_SOURCES = \
	src/micro/blocks/blocks_avx512.c src/micro/codebook/codebook_avx512.c \
	src/micro/codebook/codebook_fit_avx512.c src/micro/epilogue/epilogue_avx512.c \
	src/micro/int8/int8_avx512.c src/micro/int8/int8_runs_avx512.c src/micro/lut/lut_avx512.c \
	src/micro/lut/lut_dense_avx512.c src/micro/search/search_avx512.c \
	src/micro/sparse/sparse_avx512.c src/micro/xnor/xnor_avx512.c
endif

if HAVE_AVX512VNNI
noinst_LTLIBRARIES += libavx512vnni.la
libcore_la_LIBADD += libavx512vnni.la
libavx512vnni_la_CFLAGS = $(AM_CFLAGS) $(AVX512VNNI_CFLAGS)
libavx512vnni_la_SOURCES = \
	src/micro/blocks/blocks_avx512vnni.c src/micro/int8/int8_avx512vnni.c \
	src/micro/int8/int8_flipping_avx512vnni.c
endif

if HAVE_AVX512VBMI
noinst_LTLIBRARIES += libavx512vbmi.la
libcore_la_LIBADD += libavx512vbmi.la
libavx512vbmi_la_CFLAGS = $(AM_CFLAGS) $(AVX512VBMI_CFLAGS)
libavx512vbmi_la_SOURCES = src/micro/codebook/codebook_avx512vbmi.c src/micro/xnor/xnor_avx512vbmi.c
endif

if HAVE_AMX
noinst_LTLIBRARIES += libamx.la
libcore_la_LIBADD += libamx.la
libamx_la_CFLAGS = $(AM_CFLAGS) $(AMX_CFLAGS)
libamx_la_SOURCES = src/micro/int8/int8_amx.c
endif

if HAVE_NEON
noinst_LTLIBRARIES += libneon.la
libcore_la_LIBADD += libneon.la
libneon_la_CFLAGS = $(AM_CFLAGS) $(NEON_CFLAGS)
libneon_la_SOURCES = \
	src/micro/blocks/blocks_neon.c src/micro/codebook/codebook_fit_neon.c \
	src/micro/codebook/codebook_neon.c src/micro/epilogue/epilogue_neon.c \
	src/micro/int8/int8_neon.c src/micro/int8/int8_runs_neon.c src/micro/lut/lut_neon.c \
	src/micro/search/search_neon.c src/micro/sparse/sparse_neon.c src/micro/xnor/xnor_neon.c
endif

if HAVE_DOTPROD
noinst_LTLIBRARIES += libdotprod.la
libcore_la_LIBADD += libdotprod.la
libdotprod_la_CFLAGS = $(AM_CFLAGS) $(DOTPROD_CFLAGS)
libdotprod_la_SOURCES = src/micro/blocks/blocks_dotprod.c src/micro/int8/int8_dotprod.c
endif

if HAVE_I8MM
noinst_LTLIBRARIES += libi8mm.la
libcore_la_LIBADD += libi8mm.la
libi8mm_la_CFLAGS = $(AM_CFLAGS) $(I8MM_CFLAGS)
libi8mm_la_SOURCES = src/micro/blocks/blocks_i8mm.c src/micro/int8/int8_i8mm.c
endif

## What is installed. Each library is complete in itself.

libface_la_SOURCES = \
	src/compat/aocl/aocl.h src/compat/aocl/aocl_abi.c src/compat/aocl/aocl_batch.c \
	src/compat/aocl/aocl_bf16s4.c src/compat/aocl/aocl_gemm.c src/compat/aocl/aocl_gemm.h \
	src/compat/aocl/aocl_int8.c src/compat/aocl/aocl_post_ops.c src/compat/aocl/aocl_reorder.c \
	src/compat/aocl/aocl_settings.c src/compat/aocl/aocl_symbols.c src/gemm/s4/s4_gemm.c \
	src/gemm/s4/s4_gemm.h src/micro/s4/s4_body.h src/micro/s4/s4_kernels.c \
	src/micro/s4/s4_kernels.h src/micro/s4/s4_portable.c src/reorder/s4_layout.c \
	src/reorder/s4_layout.h
libface_la_LIBADD =

if HAVE_AVX2
noinst_LTLIBRARIES += libs4avx2.la
libface_la_LIBADD += libs4avx2.la
libs4avx2_la_CFLAGS = $(AM_CFLAGS) $(AVX2_CFLAGS)
libs4avx2_la_SOURCES = src/micro/s4/s4_avx2.c
endif

if HAVE_AVX512
noinst_LTLIBRARIES += libs4avx512.la
libface_la_LIBADD += libs4avx512.la
libs4avx512_la_CFLAGS = $(AM_CFLAGS) $(AVX512_CFLAGS)
libs4avx512_la_SOURCES = src/micro/s4/s4_avx512.c
endif

if HAVE_NEON
noinst_LTLIBRARIES += libs4neon.la
libface_la_LIBADD += libs4neon.la
libs4neon_la_CFLAGS = $(AM_CFLAGS) $(NEON_CFLAGS)
libs4neon_la_SOURCES = src/micro/s4/s4_neon.c
endif

LIBRARY_LINK = $(NODELETE)
# Gives lib*.so.0.2.0. The soname stays lib*.so.0 for as long as the interfaces only gain.
LIBRARY_VERSION = -version-info 2:0:2
lib_LTLIBRARIES = libnarrowblas.la libnarrowblas-aocl.la

noinst_LTLIBRARIES += libsettings.la libstandin.la
libsettings_la_SOURCES = src/micro/cpu/settings.c
libstandin_la_SOURCES = src/compat/aocl/aocl_standin.c

libnarrowblas_la_SOURCES =
libnarrowblas_la_LIBTOOLFLAGS =
libnarrowblas_la_LIBADD = libsettings.la libcore.la
libnarrowblas_la_LDFLAGS = $(LIBRARY_LINK) $(LIBRARY_VERSION)

libnarrowblas_aocl_la_SOURCES =
libnarrowblas_aocl_la_LIBTOOLFLAGS =
libnarrowblas_aocl_la_LIBADD = libface.la libcore.la
libnarrowblas_aocl_la_LDFLAGS = $(LIBRARY_LINK) $(LIBRARY_VERSION) -export-symbols-regex '^aocl_'

# The stand-in for AOCL lies off every search path, so that it never shadows the system's BLIS.
standinlibdir = $(pkglibdir)/aocl/lib
standinincludedir = $(pkglibdir)/aocl/include
standinlib_LTLIBRARIES = libblis.la
standininclude_HEADERS = include/standin/blis.h include/narrowblas-aocl.h
libblis_la_SOURCES =
libblis_la_LIBTOOLFLAGS =
libblis_la_LIBADD = libstandin.la libface.la libcore.la
libblis_la_LDFLAGS = $(LIBRARY_LINK) -version-info 5:1:0 -export-symbols-regex '^(aocl|bli)_'

noinst_LTLIBRARIES += libhost.la libmkl.la
libhost_la_SOURCES = src/compat/host/host.c src/compat/host/host.h src/compat/host/host_openmp.c
libhost_la_LIBADD = $(DL_LIBS)
libmkl_la_SOURCES = \
	src/compat/mkl/mkl_cblas.c src/compat/mkl/mkl_dnnl.c src/compat/mkl/mkl_packed.c \
	src/compat/mkl/mkl_packed.h src/compat/mkl/mkl_product.c src/compat/mkl/mkl_product.h \
	src/compat/mkl/mkl_threads.c src/compat/mkl/mkl_threads.h

lib_LTLIBRARIES += libnarrowblas-mkl.la
libnarrowblas_mkl_la_SOURCES =
libnarrowblas_mkl_la_LIBTOOLFLAGS =
libnarrowblas_mkl_la_LIBADD = libmkl.la libhost.la libcore.la
libnarrowblas_mkl_la_LDFLAGS = $(LIBRARY_LINK) -version-info 0:0:0 -export-symbols-regex '^(cblas|dnnl)_'

# ggml loads the plug-in by its path.
if WITH_GGML
lib_LTLIBRARIES += libggml-narrowblas.la
libggml_narrowblas_la_SOURCES = \
	src/compat/ggml/ggml_api.c src/compat/ggml/ggml_api.h src/compat/ggml/ggml_graph.c \
	src/compat/ggml/ggml_graph.h src/compat/ggml/ggml_ops.c src/compat/ggml/ggml_ops.h \
	src/compat/ggml/ggml_plugin.c src/compat/ggml/ggml_weights.c src/compat/ggml/ggml_weights.h \
	src/reorder/gguf_restore.c src/reorder/gguf_restore.h
libggml_narrowblas_la_CPPFLAGS = $(AM_CPPFLAGS) $(GGML_CPPFLAGS)
libggml_narrowblas_la_LIBADD = libhost.la libcore.la
libggml_narrowblas_la_LDFLAGS = $(LIBRARY_LINK) -module -avoid-version -export-symbols-regex '^ggml_'
endif

uninstall-hook:
	-cd '$(DESTDIR)$(pkglibdir)' && rmdir aocl/lib aocl/include aocl
	-rmdir '$(DESTDIR)$(pkglibdir)' '$(DESTDIR)$(pkgincludedir)' '$(DESTDIR)$(cmakedir)'

## The benchmark. It opens OpenBLAS and BLIS at run time, and so builds without them.

bin_PROGRAMS = narrowblas-bench
dist_man_MANS = bench/narrowblas-bench.1
narrowblas_bench_SOURCES = \
	bench/bench.h bench/blas.c bench/blas.h bench/blocks_bench.c bench/codebook_bench.c \
	bench/data.c bench/int8_bench.c bench/int8_data.c bench/limits.c bench/lut_bench.c bench/main.c \
	bench/measure.c bench/moe_bench.c bench/options.c bench/report.c bench/search_bench.c \
	bench/shapes.c bench/sparse_bench.c bench/summary.c bench/sweep.c bench/sweep.h \
	bench/sweep_compat.c bench/sweep_helpers.c bench/sweep_products.c bench/sweep_weights.c \
	bench/verify.c bench/xnor_bench.c
narrowblas_bench_LDADD = libface.la libmkl.la libhost.la libcore.la $(DL_LIBS)
narrowblas_bench_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
if HAVE_ONEDNN
narrowblas_bench_SOURCES += bench/onednn.c
narrowblas_bench_LDADD += -ldnnl
endif

## Examples

LDADD = libnarrowblas.la -lm
noinst_HEADERS = examples/must.h
noinst_PROGRAMS = examples/first examples/layer examples/linear examples/nf4

if HAVE_ZLIB
noinst_LTLIBRARIES += examples/libfashion.la
examples_libfashion_la_SOURCES = examples/fashion.c examples/fashion.h
examples_libfashion_la_CFLAGS = $(AM_CFLAGS) $(ZLIB_CFLAGS)
examples_libfashion_la_LIBADD = $(ZLIB_LIBS)
noinst_PROGRAMS += examples/knn examples/lut examples/wavernn
examples_knn_LDADD = examples/libfashion.la $(LDADD)
examples_lut_LDADD = examples/libfashion.la $(LDADD)
examples_wavernn_CFLAGS = $(AM_CFLAGS) $(ZLIB_CFLAGS)
examples_wavernn_LDADD = $(LDADD) $(ZLIB_LIBS)
endif

## The Python package. setup.py builds its extension with `make python-module`.

PYTHON = python3
EXTRA_LTLIBRARIES = python/_narrowblas.la
python__narrowblas_la_SOURCES = \
	python/binding/binding.h python/binding/py_bits.c python/binding/py_convert.c \
	python/binding/py_layers.c python/binding/py_module.c python/binding/py_product.c \
	python/binding/py_search.c python/binding/py_settings.c python/binding/py_weights.c
python__narrowblas_la_CPPFLAGS = $(AM_CPPFLAGS) \
	-isystem "$$('$(PYTHON)' -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
	-isystem "$$('$(PYTHON)' -c 'import numpy; print(numpy.get_include())')"
python__narrowblas_la_LIBADD = libhost.la libsettings.la libcore.la
# Only the module's own name is exported, so it never meets another copy of the library.
python__narrowblas_la_LDFLAGS = $(LIBRARY_LINK) -module -avoid-version -rpath /unused \
	-export-symbols-regex '^PyInit_'
EXTRA_DIST += pyproject.toml setup.py python/narrowblas python/tests examples/dask_search.py

.PHONY: python-module
python-module: config.h
	$(MAKE) python/_narrowblas.la

dist-hook:
	chmod -R u+w '$(distdir)/python'
	cd '$(distdir)/python' && rm -rf */__pycache__ narrowblas/*.so

clean-local:
	rm -f python/_narrowblas.la

## Tests

TESTS = $(check_PROGRAMS) $(dist_check_SCRIPTS)
dist_check_SCRIPTS = test/allocations.sh test/bench.sh test/docs.sh test/examples.sh \
	test/installed.sh test/python.sh test/wavernn.sh
EXTRA_DIST += test/buffers test/clients test/common.sh test/outside
AM_TESTS_ENVIRONMENT = export srcdir='$(abs_srcdir)' MAKE='$(MAKE)' CC='$(CC)';

if HAVE_CMOCKA
check_LTLIBRARIES = test/libharness.la
test_libharness_la_SOURCES = test/any_family.c test/any_family.h \
	test/harness.c test/harness.h test/matrix.c test/matrix.h \
	test/capture.c test/capture.h test/memory.c test/int8_calls_test.c test/int8_test.h bench/blas.c
test_libharness_la_CFLAGS = $(TEST_CFLAGS)
test_libharness_la_LIBADD = libface.la libcore.la $(CMOCKA_LIBS) $(DL_LIBS)

TEST_CFLAGS = $(AM_CFLAGS) $(CMOCKA_CFLAGS) -I$(srcdir)/bench -Wno-conversion -Wno-double-promotion
TEST_LINK = -no-install

check_PROGRAMS = test/int8 test/xnor test/lut test/codebook test/blocks test/sparse test/epilogue test/aocl \
	test/stored test/threads test/batch test/weights test/search test/mkl

test_int8_SOURCES = test/int8_test.c test/int8_weights_test.c test/int8_quantised_test.c \
	test/int8_runs_test.c
test_int8_CFLAGS = $(TEST_CFLAGS)
test_int8_LDFLAGS = $(TEST_LINK)
test_int8_LDADD = test/libharness.la

test_xnor_SOURCES = test/xnor_test.c test/xnor_test.h test/xnor_bits_test.c test/xnor_conv_test.c
test_xnor_CFLAGS = $(TEST_CFLAGS)
test_xnor_LDFLAGS = $(TEST_LINK)
test_xnor_LDADD = test/libharness.la

test_search_SOURCES = test/search_test.c
test_search_CFLAGS = $(TEST_CFLAGS)
test_search_LDFLAGS = $(TEST_LINK)
test_search_LDADD = test/libharness.la

test_lut_SOURCES = test/lut_test.c test/lut_test.h test/lut_chain_test.c test/lut_weights_test.c
test_lut_CFLAGS = $(TEST_CFLAGS)
test_lut_LDFLAGS = $(TEST_LINK)
test_lut_LDADD = test/libharness.la

test_codebook_SOURCES = test/codebook_test.c test/codebook_test.h test/codebook_bf16s4_test.c \
	test/codebook_quantise_test.c test/codebook_weights_test.c
test_codebook_CFLAGS = $(TEST_CFLAGS)
test_codebook_LDFLAGS = $(TEST_LINK)
test_codebook_LDADD = test/libharness.la

test_blocks_SOURCES = test/blocks_test.c test/blocks_test.h test/blocks_gguf_test.c \
	test/blocks_packed_test.c test/blocks_stored_test.c test/blocks_weights_test.c test/embed.h
test_blocks_CFLAGS = $(TEST_CFLAGS) -DSTORED='"$(srcdir)/test/buffers"'
test_blocks_LDFLAGS = $(TEST_LINK)
test_blocks_LDADD = test/libharness.la

test_sparse_SOURCES = test/sparse_test.c test/sparse_test.h test/sparse_gru_test.c test/sparse_weights_test.c
test_sparse_CFLAGS = $(TEST_CFLAGS)
test_sparse_LDFLAGS = $(TEST_LINK)
test_sparse_LDADD = test/libharness.la

test_epilogue_SOURCES = test/epilogue_test.c
test_epilogue_CFLAGS = $(TEST_CFLAGS)
test_epilogue_LDFLAGS = $(TEST_LINK)
test_epilogue_LDADD = test/libharness.la

test_aocl_SOURCES = test/aocl_test.c test/aocl_post_ops_test.c test/aocl_test.h
test_aocl_CFLAGS = $(TEST_CFLAGS)
test_aocl_LDFLAGS = $(TEST_LINK)
test_aocl_LDADD = libstandin.la test/libharness.la

test_mkl_SOURCES = test/mkl_test.c
test_mkl_CFLAGS = $(TEST_CFLAGS)
test_mkl_LDFLAGS = $(TEST_LINK)
test_mkl_LDADD = libmkl.la libhost.la test/libharness.la

test_stored_SOURCES = test/stored_test.c
test_stored_CFLAGS = $(TEST_CFLAGS) -DSTORED='"$(srcdir)/test/buffers"'
test_stored_LDFLAGS = $(TEST_LINK)
test_stored_LDADD = test/libharness.la

test_batch_SOURCES = test/batch_test.c
test_batch_CFLAGS = $(TEST_CFLAGS)
test_batch_LDFLAGS = $(TEST_LINK)
test_batch_LDADD = test/libharness.la

test_weights_SOURCES = test/weights_test.c
test_weights_CFLAGS = $(TEST_CFLAGS)
test_weights_LDFLAGS = $(TEST_LINK)
test_weights_LDADD = test/libharness.la

test_threads_SOURCES = test/threads_test.c test/threads_test.h test/pool_test.c
test_threads_CFLAGS = $(TEST_CFLAGS)
test_threads_LDFLAGS = $(TEST_LINK)
test_threads_LDADD = test/libharness.la
else
check-local:
	@echo 'The tests need cmocka: install it and run configure again.' >&2; exit 1
endif

if FUZZERS
FUZZ_TARGETS = test/fuzz/stored test/fuzz/import test/fuzz/aocl
noinst_PROGRAMS += $(FUZZ_TARGETS)
FUZZ_CFLAGS = $(AM_CFLAGS) -Wno-conversion -fsanitize=fuzzer
FUZZ_FLAGS = -max_total_time=600

test_fuzz_stored_SOURCES = test/fuzz/stored_fuzz.c test/fuzz/fuzz.c test/fuzz/fuzz.h
test_fuzz_stored_CFLAGS = $(FUZZ_CFLAGS)
test_fuzz_stored_LDADD = libcore.la

test_fuzz_import_SOURCES = test/fuzz/import_fuzz.c test/fuzz/fuzz.c test/fuzz/fuzz.h
test_fuzz_import_CFLAGS = $(FUZZ_CFLAGS)
test_fuzz_import_LDADD = libcore.la

test_fuzz_aocl_SOURCES = test/fuzz/aocl_fuzz.c test/fuzz/fuzz.c test/fuzz/fuzz.h
test_fuzz_aocl_CFLAGS = $(FUZZ_CFLAGS)
test_fuzz_aocl_LDADD = libface.la libcore.la

fuzz: $(FUZZ_TARGETS)
	for target in $(FUZZ_TARGETS); do $$target -verbosity=0 -close_fd_mask=2 $(FUZZ_FLAGS) || exit; done
endif

EXTRA_DIST += test/emulate test/bochs

.PHONY: fuzz check-programs check-emulated check-qemu check-bochs list-tests

# Only the CMocka programs, for builds that an outside program could not link with.
check-programs:
	$(MAKE) check TESTS='$(check_PROGRAMS)' VERBOSE=1

check-emulated: check-qemu check-bochs

check-qemu: $(check_PROGRAMS)
	+$(srcdir)/test/emulate . nehalem,sandybridge,noavx,haswell,a53,n1,v1

check-bochs: $(check_PROGRAMS)
	+$(srcdir)/test/emulate . skylake,icelake,arrowlake$${BOCHS:+,sapphirerapids}

list-tests:
	@echo $(check_PROGRAMS)

distclean-local:
	rm -rf emulation venv wheels frameworks
