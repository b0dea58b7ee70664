libagent_a_SOURCES += \
	agent/names/docket.c agent/names/docket.h \
	agent/names/dossier.c agent/names/dossier.h \
	agent/names/names.c agent/names/names.h \
	agent/names/records.c agent/names/records.h
