libagent_a_SOURCES += \
	agent/node/catalog/explain.c agent/node/catalog/explain.h \
	agent/node/catalog/follower.c agent/node/catalog/follower.h \
	agent/node/catalog/gates.c agent/node/catalog/gates.h \
	agent/node/catalog/leftovers.c agent/node/catalog/leftovers.h \
	agent/node/catalog/node-watch.c agent/node/catalog/node-watch.h \
	agent/node/catalog/sides.c agent/node/catalog/sides.h \
	agent/node/catalog/unfound.c agent/node/catalog/unfound.h
