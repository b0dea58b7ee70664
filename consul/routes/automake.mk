libconsul_a_SOURCES += \
	consul/routes/attach.c \
	consul/routes/backends.c \
	consul/routes/claims.c \
	consul/routes/compile.h \
	consul/routes/emit.c \
	consul/routes/plan.c consul/routes/plan.h \
	consul/routes/preview.c consul/routes/preview.h \
	consul/routes/status.c consul/routes/status.h \
	consul/routes/tables.c \
	consul/routes/weights.c consul/routes/weights.h

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/routes/compile.c \
	tests/unit/consul/routes/parts.c \
	tests/unit/consul/routes/rig.c tests/unit/consul/routes/rig.h \
	tests/unit/consul/routes/status.c \
	tests/unit/consul/routes/writes.c
