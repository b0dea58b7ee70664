AC_PREREQ([2.69])
AC_INIT([meshlet], [0.2.0])
AC_CONFIG_SRCDIR([k8s/util/mem.c])
AC_CONFIG_AUX_DIR([.build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Werror -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AM_PROG_AR
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG

PKG_CHECK_MODULES([CORE], [json-c >= 0.15 yaml-0.1])
PKG_CHECK_MODULES([IO], [libcurl >= 7.87 hiredis >= 0.14 libmicrohttpd inih])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash is required (Debian: uthash-dev)])])
dnl libev has no pkg-config file.
AC_CHECK_LIB([ev], [ev_run], [IO_LIBS="$IO_LIBS -lev -pthread"],
             [AC_MSG_ERROR([libev is required (Debian: libev-dev)])])
PKG_CHECK_MODULES([REDIS_TLS], [hiredis_ssl >= 1.0 openssl >= 1.1.1], [
  AC_DEFINE([HAVE_HIREDIS_SSL], [1], [Define to support rediss:// URLs.])
  IO_CFLAGS="$IO_CFLAGS $REDIS_TLS_CFLAGS"
  IO_LIBS="$REDIS_TLS_LIBS $IO_LIBS"
], [AC_MSG_NOTICE([without hiredis_ssl, rediss:// URLs will be refused])])
PKG_CHECK_MODULES([CUNIT], [cunit], [], [AC_MSG_WARN([without CUnit, "make check" will not build])])

dnl MESHLET_TRY_FLAG(VARIABLE, FLAG): appends FLAG if a program builds with it.
AC_DEFUN([MESHLET_TRY_FLAG], [
  AC_MSG_CHECKING([whether $CC accepts $2])
  saved_CFLAGS=$CFLAGS
  CFLAGS="$CFLAGS -Werror $2"
  AC_LINK_IFELSE([AC_LANG_PROGRAM()], [AC_MSG_RESULT([yes]); $1="$$1 $2"], [AC_MSG_RESULT([no])])
  CFLAGS=$saved_CFLAGS
])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AC_ARG_ENABLE([hardening], [AS_HELP_STRING([--disable-hardening], [leave out hardening flags])])

MESHLET_CFLAGS="-std=c11 -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes"
MESHLET_CFLAGS="$MESHLET_CFLAGS -Wmissing-prototypes -Wpointer-arith -Wvla -Wwrite-strings"
AS_IF([test "$enable_werror" = yes], [MESHLET_CFLAGS="$MESHLET_CFLAGS -Werror"])
AS_IF([test "$enable_sanitizers" = yes], [
  MESHLET_CFLAGS="$MESHLET_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"
  MESHLET_CFLAGS="$MESHLET_CFLAGS -fno-omit-frame-pointer"
], [test "$enable_hardening" != no], [
  MESHLET_TRY_FLAG([MESHLET_CFLAGS], [-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2])
  MESHLET_TRY_FLAG([MESHLET_CFLAGS], [-fstack-protector-strong])
  MESHLET_TRY_FLAG([MESHLET_CFLAGS], [-fstack-clash-protection])
  MESHLET_TRY_FLAG([MESHLET_CFLAGS], [-fcf-protection])
  MESHLET_TRY_FLAG([MESHLET_CFLAGS], [-fPIE])
  MESHLET_TRY_FLAG([MESHLET_LDFLAGS], [-fPIE -pie])
  MESHLET_TRY_FLAG([MESHLET_LDFLAGS], [-Wl,-z,relro -Wl,-z,now])
])
AC_SUBST([MESHLET_CFLAGS])
AC_SUBST([MESHLET_LDFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
