libconsul_a_SOURCES += \
	consul/entries/cache.c consul/entries/cache.h \
	consul/entries/entry.c consul/entries/entry.h \
	consul/entries/order.c consul/entries/order.h \
	consul/entries/owner.c consul/entries/owner.h
