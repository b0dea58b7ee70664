#include "consul/import/request.h"

#include "consul/import/preview.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define PORTS "'ports':[{'name':'sql','port':5432}]"
#define LEDGER "'meshlet.io/import':'Ledger-DB'"

/* Returns what "meshlet plan" says of one Service, which the caller frees.  With NULL 'grants'
 * there is no Namespace. */
static char *
preview(const char *annotations, const char *spec, const char *grants)
{
    AUTO_FREE char *text =
        xasprintf("[{'apiVersion':'v1','kind':'Service','metadata':{'namespace':'shop','name':'s',"
                  "'annotations':{%s}},'spec':{%s}},{'apiVersion':'v1','kind':'Namespace',"
                  "'metadata':{'name':'%s','annotations':{'meshlet.io/consul-imports':'%s'}}}]",
                  annotations, spec, grants ? "shop" : "other", str_or(grants, ""));
    AUTO_JSON json_object *objects = test_json(text);
    AUTO_JSON json_object *imports = json_object_new_array();
    AUTO_PROBLEMS struct problems problems = {0};
    AUTO_STRLIST struct strlist notes = {0};
    struct node_cache *cache = node_cache_create();
    node_cache_load(cache, js_at(objects, 1));
    preview_imports(objects, cache, true, imports, &problems, &notes);
    node_cache_destroy(cache);
    CHECK_INT(js_length(imports), notes.count);
    return problems.count
               ? xasprintf("%s: %s", reason_name(problems.items->code), problems.items->message)
               : strlist_join(&notes, "; ");
}

TEST(an_import_needs_a_sound_service_and_a_grant)
{
    static const struct {
        const char *annotations, *spec, *grants, *wanted;
    } cases[] = {
        {LEDGER, PORTS, "x, ledger-db", "from the Consul service ledger-db"},
        {LEDGER, PORTS ",'selector':{}", "*", "from the Consul service ledger-db"},
        {LEDGER ",'meshlet.io/import-tag':' Main ','meshlet.io/import-datacenter':'DC2'", PORTS,
         "*", "with the tag Main in the datacenter dc2"},
        {LEDGER, PORTS, NULL, "if its Namespace lists"},
        {LEDGER, PORTS, "ledger", "ImportNotGranted: Namespace shop does not list"},
        {LEDGER, PORTS ",'selector':{'a':'b'}", NULL, "InvalidImport: the Service has a selector"},
        {LEDGER, PORTS ",'type':'ExternalName'", "*", "InvalidImport: a Service of the type"},
        {LEDGER, PORTS ",'internalTrafficPolicy':'Local'", "*", "ImportNotServed: its internal"},
        {LEDGER, PORTS ",'externalTrafficPolicy':'Local'", "*", "ImportNotServed: its external"},
        {LEDGER, "'ports':[{'port':1},{'port':2}]", "*", "for its first port only"},
        {LEDGER, "", "*", "InvalidImport: the Service needs a port"},
        {"'meshlet.io/import':''", PORTS, "*", "InvalidImport: meshlet.io/import is \"\""},
        {"'meshlet.io/import':'../x'", PORTS, "*", "InvalidImport: meshlet.io/import is \"../x\""},
        {"'meshlet.io/import':'a,b'", PORTS, "*", "one Consul name"},
        {LEDGER ",'meshlet.io/import-datacenter':'a&b'", PORTS, "*", "one datacenter"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *said = preview(cases[i].annotations, cases[i].spec, cases[i].grants);
        CHECK_HAS(said, cases[i].wanted);
    }
    AUTO_FREE char *said = preview("'meshlet.io/import-tag':'x'", PORTS, "*");
    CHECK_STR(said, "");
}
