# NBL_PACKAGE(name, function)
#
# Looks for an optional library, and sets have_name, NAME_CFLAGS, NAME_LIBS and the conditional
# HAVE_NAME. It must also link, since in a cross build pkg-config may answer for the wrong machine.
AC_DEFUN([NBL_PACKAGE], [
  m4_pushdef([NAME], m4_toupper([$1]))
  have_$1=no
  PKG_CHECK_MODULES(NAME, [$1], [
    nbl_saved_LIBS=$LIBS
    LIBS="$NAME[]_LIBS $LIBS"
    AC_CHECK_FUNC([$2], [have_$1=yes])
    LIBS=$nbl_saved_LIBS], [:])
  AM_CONDITIONAL([HAVE_]NAME, [test $have_$1 = yes])
  m4_popdef([NAME])
])
