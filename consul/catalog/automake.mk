libconsul_a_SOURCES += \
	consul/catalog/alarm.c consul/catalog/alarm.h \
	consul/catalog/difference.c consul/catalog/difference.h \
	consul/catalog/findings.c consul/catalog/findings.h \
	consul/catalog/gate.c consul/catalog/gate.h \
	consul/catalog/node-copy.c consul/catalog/node-copy.h \
	consul/catalog/verdict.c consul/catalog/verdict.h

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/catalog/alarm.c \
	tests/unit/consul/catalog/difference.c \
	tests/unit/consul/catalog/gate.c \
	tests/unit/consul/catalog/rig.c tests/unit/consul/catalog/rig.h \
	tests/unit/consul/catalog/verdict.c
