libconsul_a_SOURCES += \
	consul/doctor/cause.c consul/doctor/cause.h \
	consul/doctor/catalog-copy.c consul/doctor/catalog-copy.h \
	consul/doctor/checkup.c consul/doctor/checkup.h \
	consul/doctor/examine-pods.c consul/doctor/examine-pods.h \
	consul/doctor/examine-services.c consul/doctor/examine-services.h \
	consul/doctor/examine.c consul/doctor/examine.h \
	consul/doctor/route-summary.c consul/doctor/route-summary.h \
	consul/doctor/snapshot.c consul/doctor/snapshot.h \
	consul/doctor/symptom.c consul/doctor/symptom.h \
	consul/doctor/trace-name.c consul/doctor/trace-name.h \
	consul/doctor/trace.c consul/doctor/trace.h

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/doctor/examine.c
