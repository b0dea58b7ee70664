package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// fakeAPI serves the TrafficIntents of one namespace, and plays the agent.
type fakeAPI struct {
	server            *httptest.Server
	answerWhenWatched bool

	mutex   sync.Mutex
	intents map[string]intent
}

func newFakeAPI(t *testing.T) *fakeAPI {
	const path = "/apis/meshlet.io/v1alpha1/namespaces/shop/trafficintents"
	api := &fakeAPI{intents: map[string]intent{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+path, api.watch)
	mux.HandleFunc("GET "+path+"/{name}", func(w http.ResponseWriter, request *http.Request) {
		if found := api.get(request.PathValue("name")); found.Name != "" {
			reply(w, found)
		} else {
			http.NotFound(w, request)
		}
	})
	mux.HandleFunc("POST "+path, func(w http.ResponseWriter, request *http.Request) {
		var created intent
		must(json.NewDecoder(request.Body).Decode(&created))
		created.Generation = 1
		reply(w, api.put(&created))
	})
	mux.HandleFunc("PATCH "+path+"/{name}", api.patch)
	api.server = httptest.NewServer(mux)
	t.Cleanup(api.server.Close)
	return api
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func reply(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	must(json.NewEncoder(w).Encode(body))
}

func (api *fakeAPI) config() *rest.Config {
	return &rest.Config{Host: api.server.URL, QPS: -1}
}

func (api *fakeAPI) get(name string) *intent {
	api.mutex.Lock()
	defer api.mutex.Unlock()
	found := api.intents[name]
	return &found
}

func (api *fakeAPI) put(i *intent) *intent {
	api.mutex.Lock()
	defer api.mutex.Unlock()
	api.intents[i.Name] = *i
	return i
}

func (api *fakeAPI) answer(name string, status metav1.ConditionStatus, reason string) *intent {
	i := api.get(name)
	i.Status.ObservedGeneration = i.Generation
	i.Status.Conditions = []metav1.Condition{
		{Type: "Applied", Status: status, Reason: reason, Message: "as the agent says"}}
	if status == metav1.ConditionTrue {
		i.Status.StableHash, i.Status.Weight = i.Spec.StableHash, i.Spec.Weight
		i.Status.CanaryHash = ""
		if i.Spec.Weight > 0 {
			i.Status.CanaryHash = i.Spec.CanaryHash
		}
	}
	return api.put(i)
}

func (api *fakeAPI) patch(w http.ResponseWriter, request *http.Request) {
	i := api.get(request.PathValue("name"))
	var operations []struct {
		Path  string
		Value json.RawMessage
	}
	must(json.NewDecoder(request.Body).Decode(&operations))
	var spec intentSpec
	i.OwnerReferences = nil
	for _, operation := range operations {
		target := map[string]any{"/spec": &spec, "/metadata/ownerReferences": &i.OwnerReferences}
		must(json.Unmarshal(operation.Value, target[operation.Path]))
	}
	if !reflect.DeepEqual(spec, i.Spec) {
		i.Spec, i.Generation = spec, i.Generation+1
	}
	reply(w, api.put(i))
}

func (api *fakeAPI) watch(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if api.answerWhenWatched {
		name := strings.TrimPrefix(request.FormValue("fieldSelector"), "metadata.name=")
		reply(w, map[string]any{"type": "MODIFIED", "object": api.answer(name, "True", "InForce")})
	}
	must(http.NewResponseController(w).Flush())
	<-request.Context().Done()
}
