libconsul_a_SOURCES += \
	consul/api/address.c consul/api/address.h \
	consul/api/conn.c consul/api/conn.h \
	consul/api/outcome.c consul/api/outcome.h \
	consul/api/reap.c consul/api/reap.h \
	consul/api/version.c consul/api/version.h

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/api/address.c \
	tests/unit/consul/api/conn.c \
	tests/unit/consul/api/reap.c \
	tests/unit/consul/api/version.c
