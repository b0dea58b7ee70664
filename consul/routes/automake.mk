libconsul_a_SOURCES += \
	consul/routes/backend-pod.c consul/routes/backend-pod.h \
	consul/routes/backends.c consul/routes/backends.h \
	consul/routes/bindings.c consul/routes/bindings.h \
	consul/routes/budget.c consul/routes/budget.h \
	consul/routes/census.c consul/routes/census.h \
	consul/routes/claims.c consul/routes/claims.h \
	consul/routes/emitter.c consul/routes/emitter.h \
	consul/routes/explain.c consul/routes/explain.h \
	consul/routes/inputs.h \
	consul/routes/plan.c consul/routes/plan.h \
	consul/routes/pod-filter.c consul/routes/pod-filter.h \
	consul/routes/preview.c consul/routes/preview.h \
	consul/routes/protocols.c consul/routes/protocols.h \
	consul/routes/render.c consul/routes/render.h \
	consul/routes/service-parent.c consul/routes/service-parent.h \
	consul/routes/status.c consul/routes/status.h \
	consul/routes/stored.c consul/routes/stored.h \
	consul/routes/subsets.c consul/routes/subsets.h \
	consul/routes/tables.c consul/routes/tables.h \
	consul/routes/verdict.c consul/routes/verdict.h \
	consul/routes/weights.c consul/routes/weights.h

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/routes/budget.c \
	tests/unit/consul/routes/compile.c \
	tests/unit/consul/routes/pods.c \
	tests/unit/consul/routes/render.c \
	tests/unit/consul/routes/rig.c tests/unit/consul/routes/rig.h \
	tests/unit/consul/routes/status.c \
	tests/unit/consul/routes/weights.c \
	tests/unit/consul/routes/writes.c
