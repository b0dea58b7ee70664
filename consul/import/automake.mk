libconsul_a_SOURCES += \
	consul/import/preview.c consul/import/preview.h \
	consul/import/request.c consul/import/request.h \
	consul/import/roster.c consul/import/roster.h \
	consul/import/slices.c consul/import/slices.h

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/import/request.c \
	tests/unit/consul/import/roster.c \
	tests/unit/consul/import/slices.c
