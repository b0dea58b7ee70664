libk8s_a_SOURCES += \
	k8s/yaml/decode.c k8s/yaml/decode.h \
	k8s/yaml/tokens.c k8s/yaml/tokens.h \
	k8s/yaml/yaml.c k8s/yaml/yaml.h

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/yaml/yaml.c
