# NBL_ISA(name, architecture, flags, header, statements)
#
# If the host is that architecture and the compiler builds the statements with the flags, defines
# HAVE_NAME for C and Automake, and sets NAME_CFLAGS. Whether the CPU has it is decided at run time.
AC_DEFUN([NBL_ISA], [
  m4_pushdef([NAME], m4_toupper([$1]))
  nbl_have=no
  AS_IF([test "$nbl_architecture" = $2], [
    AC_CACHE_CHECK([whether $CC builds $1 kernels], [nbl_cv_isa_$1], [
      nbl_saved_CFLAGS=$CFLAGS
      CFLAGS="$3 $CFLAGS"
      AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <$4>
char memory[1024];
void *volatile p = memory;]], [[$5]])], [nbl_cv_isa_$1=yes], [nbl_cv_isa_$1=no])
      CFLAGS=$nbl_saved_CFLAGS])
    nbl_have=$nbl_cv_isa_$1
    AS_IF([test $nbl_have = yes], [
      AC_DEFINE([HAVE_]NAME, [1], [Define if the $1 kernels are built.])
      nbl_built="$nbl_built $1"], [nbl_left_out="$nbl_left_out $1"])])
  AC_SUBST(NAME[_CFLAGS], ["$3"])
  AM_CONDITIONAL([HAVE_]NAME, [test $nbl_have = yes])
  m4_popdef([NAME])
])
