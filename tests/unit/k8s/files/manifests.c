#include "k8s/files/manifests.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

static json_object *
load(const char *text)
{
    AUTO_MANIFESTS struct manifests manifests = {0};
    AUTO_FREE char *error = manifests_add(&manifests, "f", text, strlen(text));
    CHECK_STR(str_or(error, ""), "");
    return manifests_to_array(&manifests);
}

static void
check_names(const char *text, const char *want)
{
    AUTO_JSON json_object *objects = load(text);
    AUTO_TEXT struct text names = {0};
    JS_FOR_EACH (object, objects) {
        text_format(&names, "%s/%s/%s ", js_string(object, "kind"),
                    str_or(js_string(object, "metadata.namespace"), "-"),
                    js_string(object, "metadata.name"));
    }
    CHECK_STR(text_cstr(&names), want);
}

static void
check_refused(const char *text, const char *part)
{
    AUTO_MANIFESTS struct manifests manifests = {0};
    AUTO_FREE char *error = manifests_add(&manifests, "f", text, strlen(text));
    CHECK_HAS(error, part);
}

TEST(documents_and_lists_of_every_sort)
{
    check_names("", "");
    check_names("---\n{}\n---\nkind: Pod\nmetadata: {name: b}\n---\n---\n"
                "kind: Namespace\nmetadata: {name: a, namespace: x}\n",
                "Namespace/-/a Pod/default/b ");
    check_names("items:\n- {kind: Pod, metadata: {name: a}}\n- null\n"
                "- {kind: List, items: [{kind: Pod, metadata: {generateName: b-}}]}\nkind: List",
                "Pod/default/a Pod/default/b-xxxxx ");
    check_names("{\"items\": [{\"metadata\": {\"name\": \"a\"}}], \"kind\": \"ServiceList\"}"
                "[{\"kind\": \"Pod\", \"metadata\": {\"name\": \"b\", \"namespace\": \"n\"}}]",
                "Pod/n/b Service/default/a ");
    check_names("kind: List\nitems:\n", "");
}

TEST(the_group_decides_and_the_version_does_not)
{
    check_names("- {apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: a}}\n"
                "- {apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: a}}\n"
                "- {apiVersion: networking.istio.io/v1alpha3, kind: VirtualService,"
                "   metadata: {name: a}}\n"
                "---\nkind: Inventory\nitems: [1, {a: 2}]\nmetadata: 7",
                "VirtualService/default/a ");
}

TEST(a_later_object_replaces_an_earlier)
{
    AUTO_JSON json_object *objects =
        load("- {kind: Service, metadata: {name: a}, spec: {type: old}}\n"
             "- {kind: Service, metadata: {name: a, namespace: default}}");
    CHECK_JSON(objects, "[{'apiVersion': 'v1', 'kind': 'Service',"
                        " 'metadata': {'name': 'a', 'namespace': 'default'}}]");
}

TEST(values_get_the_type_that_their_field_has)
{
    AUTO_JSON json_object *objects =
        load("kind: Pod\n"
             "metadata:\n"
             "  name: 007\n"
             "  labels: &labels {a: 1.10, b: 1e3, c: no, d: 0x10, e: True}\n"
             "  annotations: {<<: *labels, f: , g: &port 08080}\n"
             "spec: {containers: [{ports: [{name: on, containerPort: '80'}], env: [1]}]}\n"
             "status: {conditions: [{type: Ready, status: True}]}\n");
    json_object *pod = js_at(objects, 0);
    CHECK_STR(js_string(pod, "metadata.name"), "007");
    CHECK_JSON(js_get(pod, "metadata.annotations"),
               "{'a': '1.10', 'b': '1e3', 'c': 'no', 'd': '0x10', 'e': 'True', 'f': '',"
               " 'g': '08080'}");
    CHECK_JSON(js_get(pod, "spec"),
               "{'containers': [{'ports': [{'name': 'on', 'containerPort': 80}]}]}");
    CHECK_JSON(js_get(pod, "status"), "{'conditions': [{'type': 'Ready', 'status': 'True'}]}");
}

TEST(endpoints_become_slices)
{
    AUTO_JSON json_object *objects =
        load("kind: Endpoints\nmetadata: {name: db}\nsubsets:\n"
             "- ports: [{port: 5432}]\n"
             "  notReadyAddresses: [{ip: 10.0.0.1, targetRef: {kind: Pod, name: db-0}}]\n");
    CHECK_JSON(objects,
               "[{'apiVersion': 'discovery.k8s.io/v1', 'kind': 'EndpointSlice',"
               "  'metadata': {'namespace': 'default', 'name': 'db-mirror-0',"
               "   'labels': {'kubernetes.io/service-name': 'db'}}, 'ports': [{'port': 5432}],"
               "  'endpoints': [{'targetRef': {'kind': 'Pod', 'name': 'db-0'},"
               "   'conditions': {'ready': false}}]}]");
}

TEST(what_cannot_be_read_is_refused_with_its_line)
{
    check_refused("# note\nhello", "f:2: \"hello\" is not a Kubernetes object");
    check_refused("// note\n{\"kind\": \"Pod\"}", "JSON has no comments");
    check_refused("```yaml\nkind: Pod\n```", "Markdown fence");
    check_refused("apiVersion:\xc2\xa0v1\nkind: Pod", "no-break space");
    check_refused("kind: Pod.", "f:1: the kind \"Pod.\" should be");
    check_refused("kind: Pod\nmetadata: {name: a, namespace: Shop}", "0-9 and -, not \"Shop\"");
    check_refused("a: 1", "f:1: this object has no kind");
    check_refused("kind: List\nitems:\n- a: 1\n", "f:3: this object has no kind");
    check_refused("kind: List\nitems: {a: 1}\n", "are not a list");
    check_refused("---\n---\nkind: Pod", "f:3: this Pod has no metadata.name");
    check_refused("kind: Pod\nmetadata: {name: a, labels: [x]}",
                  "Pod \"a\": metadata.labels should be a mapping, not a list");
    check_refused("kind: Pod\nmetadata: {name: a, annotations: {k: [x]}}",
                  "metadata.annotations[\"k\"] should be text");
    check_refused("kind: Service\nmetadata: {name: a}\nspec: {ports: [{port: 1}, {port: http}]}",
                  "spec.ports[1].port should be a number from 1 to 65535, not \"http\"");
    check_refused("kind: Service\nmetadata: {name: a}\nspec: {ports: {port: 1}}",
                  "spec.ports should be a list");

    /* Taken for absent, each of these would make a route match everything. */
    check_refused("kind: HTTPRoute\nmetadata: {name: a}\nspec: {hostnames: a.io}",
                  "spec.hostnames should be a list, not \"a.io\"");
    check_refused("kind: HTTPRoute\nmetadata: {name: a}\nspec: {rules: [{matches: {method: GET}}]}",
                  "spec.rules[0].matches should be a list");
    check_refused("kind: HTTPRoute\nmetadata: {name: a}\nspec: {rules: [{matches: [{path: /x}]}]}",
                  "matches[0].path should be a mapping");

    check_refused("kind: Pod\nmetadata: {name: a, creationTimestamp: today}", "not \"today\"");
}
