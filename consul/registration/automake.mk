libconsul_a_SOURCES += \
	consul/registration/budget.c consul/registration/budget.h \
	consul/registration/builder.c consul/registration/builder.h \
	consul/registration/check.c consul/registration/check.h \
	consul/registration/definition.c consul/registration/definition.h \
	consul/registration/mesh.c consul/registration/mesh.h \
	consul/registration/options.h \
	consul/registration/plain.c consul/registration/plain.h \
	consul/registration/reader.c consul/registration/reader.h \
	consul/registration/registration.c consul/registration/registration.h \
	consul/registration/tags.c consul/registration/tags.h \
	consul/registration/tproxy.c consul/registration/tproxy.h \
	consul/registration/upstreams.c consul/registration/upstreams.h

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/registration/mesh.c \
	tests/unit/consul/registration/plain.c \
	tests/unit/consul/registration/rig.c tests/unit/consul/registration/rig.h \
	tests/unit/consul/registration/tags.c \
	tests/unit/consul/registration/tproxy.c \
	tests/unit/consul/registration/upstreams.c
