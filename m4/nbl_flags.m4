# NBL_OWN_FLAGS
#
# Takes out of the user's flags those that would change the library's answers, its kernels or the
# float mode of the programs that load it. Later flags could not undo them all: -Ofast at link time,
# for one, adds start-up code that turns on flush-to-zero. The lists are patterns for make, which
# applies them again to flags that are given on its command line.
AC_DEFUN([NBL_OWN_FLAGS], [
  FLOAT_FLAGS="-ffast-math -funsafe-math-optimizations -fassociative-math -freciprocal-math \
-ffinite-math-only -fno-signed-zeros -fno-honor-% -fapprox-func -ffp-contract=% -ffp-model=% \
-ffp-eval-method=% -fdenormal-fp-math% -fexcess-precision=% -fsingle-precision-constant \
-mfpmath=% -mdaz-ftz -mpc32 -mpc64 -mpc80 -mrecip% -mlow-precision-%"
  dnl Link-time optimisation would compile the kernels again, under the link's flags.
  TARGET_FLAGS="-flto% -ffat-lto-objects"
  dnl Other architectures have only portable kernels, and may need -march for their ABI.
  AS_IF([test "$nbl_architecture" != other], [
    TARGET_FLAGS="$TARGET_FLAGS -march=% -mcpu=% -mgeneral-regs-only"
    for nbl_name in mmx sse ssse avx evex fma f16c bmi popcnt xsave amx; do
      TARGET_FLAGS="$TARGET_FLAGS -m$nbl_name% -mno-$nbl_name%"
    done])
  AC_SUBST([FLOAT_FLAGS])
  AC_SUBST([TARGET_FLAGS])

  # nbl_drop VARIABLE PATTERNS
  nbl_drop() {
    eval "nbl_flags=\$$[]1"
    nbl_kept=
    for nbl_flag in $nbl_flags; do
      AS_IF([test "x$nbl_flag" = x-Ofast], [nbl_ignored="$nbl_ignored -Ofast" nbl_flag=-O3])
      for nbl_pattern in $[]2; do
        AS_CASE([$nbl_pattern], [*%], [nbl_pattern=${nbl_pattern%?}*])
        AS_CASE([$nbl_flag], [$nbl_pattern], [nbl_ignored="$nbl_ignored $nbl_flag"; continue 2])
      done
      nbl_kept="${nbl_kept:+$nbl_kept }$nbl_flag"
    done
    eval "$[]1=\$nbl_kept"
  }
  dnl A target named in CC comes before the kernels' own flags, which therefore win.
  nbl_drop CC "$FLOAT_FLAGS"
  for nbl_variable in CPPFLAGS CFLAGS LDFLAGS; do
    nbl_drop $nbl_variable "$FLOAT_FLAGS $TARGET_FLAGS"
  done
])
