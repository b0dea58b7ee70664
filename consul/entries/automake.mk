libconsul_a_SOURCES += \
	consul/entries/batch.c consul/entries/batch.h \
	consul/entries/cache.c consul/entries/cache.h \
	consul/entries/entry.c consul/entries/entry.h \
	consul/entries/owner.c consul/entries/owner.h

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/entries/cache.c \
	tests/unit/consul/entries/entry.c
