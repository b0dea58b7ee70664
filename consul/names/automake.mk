libconsul_a_SOURCES += \
	consul/names/audit.c consul/names/audit.h \
	consul/names/claim.c consul/names/claim.h \
	consul/names/name-use.c consul/names/name-use.h \
	consul/names/names.c consul/names/names.h \
	consul/names/record.c consul/names/record.h \
	consul/names/ruling.c consul/names/ruling.h

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/names/audit.c \
	tests/unit/consul/names/record.c \
	tests/unit/consul/names/rig.c tests/unit/consul/names/rig.h \
	tests/unit/consul/names/ruling.c
