libconsul_a_SOURCES += \
	consul/names/name-use.c consul/names/name-use.h \
	consul/names/names.c consul/names/names.h
