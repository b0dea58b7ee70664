libconsul_a_SOURCES += \
	consul/registration/builder.c consul/registration/builder.h \
	consul/registration/check.c consul/registration/check.h \
	consul/registration/mesh.c \
	consul/registration/options.h \
	consul/registration/plain.c \
	consul/registration/registration.c consul/registration/registration.h \
	consul/registration/tags.c \
	consul/registration/tproxy.c \
	consul/registration/upstreams.c

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/registration/mesh.c \
	tests/unit/consul/registration/plain.c \
	tests/unit/consul/registration/rig.c tests/unit/consul/registration/rig.h \
	tests/unit/consul/registration/tags.c \
	tests/unit/consul/registration/tproxy.c \
	tests/unit/consul/registration/upstreams.c
