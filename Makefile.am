# Each folder lists its own files, and its unit tests, in an automake.mk.

AM_CPPFLAGS = -include config.h -I$(top_srcdir) $(CORE_CFLAGS) $(IO_CFLAGS) $(CUNIT_CFLAGS)
AM_CFLAGS = $(MESHLET_CFLAGS)
AM_LDFLAGS = $(MESHLET_LDFLAGS)
ARFLAGS = cr

noinst_LIBRARIES = libk8s.a libconsul.a libistio.a libagent.a
libk8s_a_SOURCES =
libconsul_a_SOURCES =
libistio_a_SOURCES =
libagent_a_SOURCES =
AGENT_LIBS = libagent.a libconsul.a libistio.a libk8s.a $(IO_LIBS) $(CORE_LIBS)

EXTRA_DIST = README.md docs
CLEANFILES =

include tests/automake.mk
include k8s/automake.mk
include consul/automake.mk
include istio/automake.mk
include agent/automake.mk
include packaging/automake.mk
