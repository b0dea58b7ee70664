package main

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	intentHead = `{"apiVersion":"meshlet.io/v1alpha1","kind":"TrafficIntent",` +
		`"metadata":{"name":"cart","generation":3},` +
		`"spec":{"stableHash":"aaa","canaryHash":"bbb","weight":20,` +
		`"managedRoutes":[{"name":"testers","step":1}]}`
	unansweredIntent = intentHead + `}`
	appliedIntent    = intentHead + `,"status":{"observedGeneration":3,"weight":20,` +
		`"conditions":[{"type":"Applied","status":"True","reason":"InForce"}]}}`
)

// cannedAPI is an API server without a socket.
type cannedAPI struct{ object, events string }

func (api cannedAPI) RoundTrip(request *http.Request) (*http.Response, error) {
	body := api.object
	if request.URL.Query().Has("watch") {
		body = api.events
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body)),
		Header: http.Header{"Content-Type": {"application/json"}}}, nil
}

func field(value any, path ...string) any {
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	return value
}

// saysApplied reads a TrafficIntent without the plugin's types.
func saysApplied(object any) bool {
	generation, _ := field(object, "metadata", "generation").(float64)
	observed, _ := field(object, "status", "observedGeneration").(float64)
	conditions, _ := field(object, "status", "conditions").([]any)
	return observed == generation && slices.ContainsFunc(conditions, func(condition any) bool {
		return field(condition, "type") == "Applied" && field(condition, "status") == "True"
	})
}

func (api cannedAPI) saysApplied() bool {
	for decoder := json.NewDecoder(strings.NewReader(api.events)); ; {
		var event any
		if decoder.Decode(&event) != nil {
			var object any
			return json.Unmarshal([]byte(api.object), &object) == nil && saysApplied(object)
		} else if saysApplied(field(event, "object")) {
			return true
		}
	}
}

// Whatever the API server sends, Argo hears that a weight is in force only if an agent has said so
// of the present spec.
func FuzzReplies(f *testing.F) {
	event := func(object string) string { return `{"type":"MODIFIED","object":` + object + "}\n" }
	f.Add(appliedIntent, "")
	f.Add(unansweredIntent, event(unansweredIntent)+event(appliedIntent))
	f.Add(strings.Replace(appliedIntent, `"generation":3`, `"generation":4`, 1), "")
	f.Add(unansweredIntent, event(strings.Replace(appliedIntent, "True", "False", 1)))
	f.Add(unansweredIntent, `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","code":410}}`)
	f.Add("<html>", "")
	f.Fuzz(func(t *testing.T, object, events string) {
		api := cannedAPI{object, events}
		r := &router{wait: time.Second, patience: time.Hour, connect: func() (dynamic.Interface, error) {
			return dynamic.NewForConfig(&rest.Config{Host: "api.invalid", QPS: -1, Transport: api})
		}}
		must(r.start())
		var rollout Rollout
		rollout.ObjectMeta.Name, rollout.ObjectMeta.Namespace, rollout.ObjectMeta.UID = "cart", "shop", "1"
		rollout.Spec.Replicas, rollout.Status.AvailableReplicas = 10, 10
		r.setHashes(&rollout, "aaa", "bbb")

		err := r.setWeight(&rollout, 20, nil)
		inForce := r.isInForce(&rollout, 20)
		if inForce && (err != nil || !api.saysApplied()) {
			t.Fatalf("in force without an agent's word; the error is %v", err)
		} else if object == appliedIntent && !inForce {
			t.Fatalf("not in force: %v", err)
		}
	})
}

// A spec that has been read and written back reads as one that needs no further write.
func FuzzSpec(f *testing.F) {
	f.Add([]byte(appliedIntent))
	f.Add([]byte(`{"kind":"TrafficIntent","spec":{"maxTrafficWeight":1000,"managedRoutes":[],` +
		`"arms":[{"weight":5,"serviceName":"trial","podTemplateHash":"ccc"}]}}`))
	read := func(text []byte) (*intent, error) {
		var object unstructured.Unstructured
		err := object.UnmarshalJSON(text)
		return decode(&object, err)
	}
	write := func(spec intentSpec) []byte {
		text, err := json.Marshal(map[string]any{"kind": "TrafficIntent", "spec": spec})
		must(err)
		return text
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		first, err := read(text)
		if err != nil {
			return
		}
		written := write(first.Spec)
		second, err := read(written)
		if err != nil || !bytes.Equal(write(second.Spec), written) {
			t.Fatalf("%s reads as %+v, %v", written, second, err)
		}
	})
}

// Each byte is one of Argo's calls. After each pass the spec has every route that was set since the
// last removal or new canary, once and with its last step; and the spec before it is untouched, or
// writeIntent would see no difference.
func FuzzRoutes(f *testing.F) {
	f.Add([]byte{0, 4, 3, 0, 3, 1, 8, 3, 6, 4, 3, 3})
	f.Fuzz(func(t *testing.T, calls []byte) {
		r := &router{notes: map[string]*notes{}}
		var rollout Rollout
		var spec intentSpec
		canary, stored, fresh := "", map[string]int32{}, map[string]int32{}
		for step, call := range calls {
			name := string('a' + rune(call/4%4))
			switch call % 4 {
			case 0:
				rollout.Status.CurrentStepIndex = int32(step)
				r.setRoute(&rollout, name)
				fresh[name] = int32(step)
			case 1:
				r.removeRoutes(&rollout)
				clear(stored)
				clear(fresh)
			case 2:
				r.setHashes(&rollout, "stable", name)
				canary = name
			case 3:
				if canary != spec.CanaryHash {
					clear(stored)
				}
				maps.Copy(stored, fresh)
				clear(fresh)

				before, copied := spec.ManagedRoutes, slices.Clone(spec.ManagedRoutes)
				r.notesOf(&rollout).applyTo(&spec)
				r.forget(&rollout)
				got := map[string]int32{}
				for _, route := range spec.ManagedRoutes {
					got[route.Name] = route.Step
				}
				if !maps.Equal(got, stored) || len(got) != len(spec.ManagedRoutes) ||
					!reflect.DeepEqual(before, copied) {
					t.Fatalf("call %d: got %+v, wanted %v", step, spec.ManagedRoutes, stored)
				}
			}
		}
	})
}
