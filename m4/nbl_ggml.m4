dnl NBL_GGML
dnl Handles --with-ggml=DIR. Sets GGML_CPPFLAGS, and nbl_ggml to a description or "no".
dnl The version and commit are found as ggml's own CMakeLists.txt finds them.
AC_DEFUN([NBL_GGML], [
AC_ARG_WITH([ggml], [AS_HELP_STRING([--with-ggml=DIR],
  [build libggml-narrowblas.so for the llama.cpp or ggml source tree in DIR])], [], [with_ggml=no])
nbl_ggml=no
AS_IF([test "$with_ggml" != no], [
  dnl No shell expands the tilde in --with-ggml=~/llama.cpp.
  AS_CASE([$with_ggml], ['~/'*], [[with_ggml=$HOME/${with_ggml#??}]])
  nbl_tree=$with_ggml
  test -f "$nbl_tree/src/ggml-backend-impl.h" || nbl_tree=$with_ggml/ggml
  AS_IF([test ! -f "$nbl_tree/src/ggml-backend-impl.h"],
    [AC_MSG_ERROR([--with-ggml=DIR needs the source tree of llama.cpp or ggml, and "$with_ggml" is not one])])
  nbl_tree=`cd "$nbl_tree" && pwd`
  nbl_ggml_version=`sed -n 's/^set(GGML_VERSION_[[A-Z]]* \([[0-9]]*\)).*/\1/p' "$nbl_tree/CMakeLists.txt" | paste -s -d . -`
  AS_IF([test -z "$nbl_ggml_version"], [AC_MSG_ERROR([the ggml in $nbl_tree is too old to have a version])])
  nbl_ggml_commit=`git -C "$nbl_tree" rev-parse --short HEAD 2>/dev/null || echo unknown`
  nbl_ggml="for ggml $nbl_ggml_version ($nbl_ggml_commit)"
  GGML_CPPFLAGS="-isystem '$nbl_tree/include' -isystem '$nbl_tree/src'"
  GGML_CPPFLAGS="$GGML_CPPFLAGS -DNBL_GGML_VERSION='\"$nbl_ggml_version\"' -DNBL_GGML_COMMIT='\"$nbl_ggml_commit\"'"
])
AC_SUBST([GGML_CPPFLAGS])
AM_CONDITIONAL([WITH_GGML], [test "$with_ggml" != no])
])
