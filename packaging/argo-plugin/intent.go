package main

import (
	"context"
	"encoding/json"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

var intentResource = schema.GroupVersionResource{
	Group: "meshlet.io", Version: "v1alpha1", Resource: "trafficintents"}

// managedRoute names the step that last set a header or mirror route. The agent reads the match from
// that step itself, since gob would turn a mirror percentage of 0 into none, which means 100.
type managedRoute struct {
	Name string `json:"name"`
	Step int32  `json:"step"`
}

type intentSpec struct {
	StableHash       string         `json:"stableHash"`
	CanaryHash       string         `json:"canaryHash"`
	Weight           int32          `json:"weight"`
	MaxTrafficWeight int32          `json:"maxTrafficWeight,omitempty"`
	Arms             []Arm          `json:"arms,omitempty"`
	ManagedRoutes    []managedRoute `json:"managedRoutes,omitempty"`
}

// routed is where the traffic is. canaryHash is empty if no canary has any.
type routed struct {
	stableHash, canaryHash string
	weight                 int32
}

type intent struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              intentSpec `json:"spec"`
	Status            struct {
		ObservedGeneration int64              `json:"observedGeneration"`
		StableHash         string             `json:"stableHash"`
		CanaryHash         string             `json:"canaryHash"`
		Weight             int32              `json:"weight"`
		Conditions         []metav1.Condition `json:"conditions"`
	} `json:"status,omitzero"`
}

func (i *intent) routed() routed {
	return routed{i.Status.StableHash, i.Status.CanaryHash, i.Status.Weight}
}

// answer returns the agent's word on the present spec, or nil if it has given none.
func (i *intent) answer() *metav1.Condition {
	if i.Status.ObservedGeneration != i.Generation {
		return nil
	}
	return meta.FindStatusCondition(i.Status.Conditions, "Applied")
}

func (i *intent) isApplied() bool {
	return i.answer() != nil && i.answer().Status == metav1.ConditionTrue
}

// awaitsPods is true if the agent has gone as far as it can until Argo has scaled a ReplicaSet.
func (i *intent) awaitsPods() bool {
	return i.answer() != nil && i.answer().Reason == "AwaitingPods"
}

func decode(object *unstructured.Unstructured, err error) (*intent, error) {
	if err != nil {
		return nil, err
	}
	var result intent
	return &result, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &result)
}

func firstSpec(rollout *Rollout) intentSpec {
	return intentSpec{StableHash: rollout.Status.StableRS, CanaryHash: rollout.Status.CurrentPodHash}
}

// writeIntent passes the Rollout's present spec, or a new one, to change, and stores any difference.
func writeIntent(ctx context.Context, intents dynamic.ResourceInterface, rollout *Rollout,
	change func(*intentSpec)) (*intent, error) {
	name, controller := rollout.ObjectMeta.Name, true
	owners := []metav1.OwnerReference{{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout",
		Name: name, UID: types.UID(rollout.ObjectMeta.UID), Controller: &controller}}
	spec := firstSpec(rollout)

	old, err := decode(intents.Get(ctx, name, metav1.GetOptions{}))
	if apierrors.IsNotFound(err) {
		change(&spec)
		object := &unstructured.Unstructured{}
		object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&intent{
			TypeMeta:   metav1.TypeMeta{APIVersion: "meshlet.io/v1alpha1", Kind: "TrafficIntent"},
			ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: owners},
			Spec:       spec,
		})
		if err != nil {
			return nil, err
		}
		return decode(intents.Create(ctx, object, metav1.CreateOptions{}))
	} else if err != nil {
		return nil, err
	}

	// What an earlier Rollout of this name has left says nothing about this one.
	ours := reflect.DeepEqual(old.OwnerReferences, owners)
	if ours {
		spec = old.Spec
	}
	if change(&spec); ours && reflect.DeepEqual(spec, old.Spec) {
		return old, nil
	}
	patch, err := json.Marshal([]map[string]any{
		{"op": "add", "path": "/spec", "value": spec},
		{"op": "add", "path": "/metadata/ownerReferences", "value": owners},
	})
	if err != nil {
		return nil, err
	}
	return decode(intents.Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{}))
}

// awaitIntent returns the first version that done accepts, or the last one seen when ctx ends.
func awaitIntent(ctx context.Context, intents dynamic.ResourceInterface, latest *intent,
	done func(*intent) bool) *intent {
	if done(latest) {
		return latest
	}
	watch, err := intents.Watch(ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=" + latest.Name, ResourceVersion: latest.ResourceVersion})
	if err != nil {
		return latest
	}
	defer watch.Stop()
	for event := range watch.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok {
			break
		}
		if next, err := decode(object, nil); err == nil && next.Generation == latest.Generation {
			if latest = next; done(latest) {
				break
			}
		}
	}
	return latest
}
