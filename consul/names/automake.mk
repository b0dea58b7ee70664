libconsul_a_SOURCES += \
	consul/names/names.c consul/names/names.h
