#include "tests/unit/harness.h"

#include <CUnit/Basic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/util/mem.h"

struct test {
    const char *file;
    const char *name;
    void (*run)(void);
};

static struct test *tests;
static size_t n_tests;

void
harness_register(const char *file, const char *name, void (*run)(void))
{
    tests = xgrow(tests, n_tests, sizeof *tests);
    tests[n_tests++] = (struct test){file, name, run};
}

static void
verdict(const char *file, int line, bool ok, const char *got, const char *want)
{
    AUTO_FREE char *message =
        xasprintf("got %s, want %s", got ? got : "NULL", want ? want : "NULL");
    CU_assertImplementation(ok, line, message, file, "", CU_FALSE);
}

void
harness_int(const char *file, int line, long long got, long long want)
{
    AUTO_FREE char *got_text = xasprintf("%lld", got);
    AUTO_FREE char *want_text = xasprintf("%lld", want);
    verdict(file, line, got == want, got_text, want_text);
}

void
harness_str(const char *file, int line, const char *got, const char *want)
{
    verdict(file, line, got && want ? strcmp(got, want) == 0 : got == want, got, want);
}

void
harness_has(const char *file, int line, const char *got, const char *part)
{
    verdict(file, line, got && strstr(got, part), got, part);
}

void
harness_json(const char *file, int line, json_object *got, const char *want_text)
{
    json_object *want = test_json(want_text);
    verdict(file, line, json_object_equal(got, want), json_object_to_json_string(got),
            json_object_to_json_string(want));
    json_object_put(want);
}

void
harness_abort(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: required, but false: %s\n", file, line, condition);
    abort();
}

json_object *
test_json(const char *text)
{
    enum json_tokener_error error;
    json_object *json = json_tokener_parse_verbose(text, &error);
    if (error != json_tokener_success) {
        harness_abort(__FILE__, __LINE__, text);
    }
    return json;
}

static bool
is_selected(const struct test *test, int argc, char *argv[])
{
    for (int i = 1; i < argc; i++) {
        if (strstr(test->file, argv[i]) || strstr(test->name, argv[i])) {
            return true;
        }
    }
    return argc == 1;
}

int
main(int argc, char *argv[])
{
    REQUIRE(CU_initialize_registry() == CUE_SUCCESS);
    for (const struct test *test = tests; test < tests + n_tests; test++) {
        if (is_selected(test, argc, argv)) {
            CU_pSuite suite = CU_get_suite(test->file);
            suite = suite ? suite : CU_add_suite(test->file, NULL, NULL);
            REQUIRE(CU_add_test(suite, test->name, test->run));
        }
    }
    CU_basic_set_mode(CU_BRM_NORMAL);
    CU_basic_run_tests();

    /* CUnit's own result ignores failed assertions. */
    bool passed = CU_get_number_of_tests_run() && !CU_get_number_of_failures();
    CU_cleanup_registry();
    free(tests);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
