package main

import (
	"bytes"
	"encoding/gob"
	"net/rpc"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-plugin"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
)

// rawClient makes go-plugin hand over its connection, on which the tests speak as Argo does.
type rawClient struct{ routerPlugin }

func (rawClient) Client(_ *plugin.MuxBroker, client *rpc.Client) (any, error) { return client, nil }

type rig struct {
	*testing.T
	api     *fakeAPI
	router  *router
	argo    *rpc.Client
	rollout Rollout
}

// newRig has a Rollout at rest on the revision aaa, whose intent an agent has applied.
func newRig(t *testing.T, patience time.Duration) *rig {
	api := newFakeAPI(t)
	router := &router{wait: 50 * time.Millisecond, patience: patience,
		connect: func() (dynamic.Interface, error) { return dynamic.NewForConfig(api.config()) }}
	connection, _ := plugin.TestPluginRPCConn(t,
		plugin.PluginSet{"RpcTrafficRouterPlugin": rawClient{routerPlugin{router}}}, nil)
	t.Cleanup(func() { connection.Close() })
	client, err := connection.Dispense("RpcTrafficRouterPlugin")
	if err != nil {
		t.Fatal(err)
	}

	r := &rig{T: t, api: api, router: router, argo: client.(*rpc.Client)}
	r.rollout.ObjectMeta.Name, r.rollout.ObjectMeta.Namespace, r.rollout.ObjectMeta.UID = "cart", "shop", "1"
	r.rollout.Spec.Replicas, r.rollout.Status.AvailableReplicas = 10, 10
	r.expect(r.call("InitPlugin", nil), "")
	r.expect(r.pass("aaa", "aaa", 0), "")
	api.answer("cart", "True", "InForce")
	return r
}

func (r *rig) call(method string, arguments any) string {
	var reply Reply
	if err := r.argo.Call("Plugin."+method, &arguments, &reply); err != nil {
		r.Error(err)
	}
	return reply.ErrorString
}

func (r *rig) pass(stable, canary string, weight int32, arms ...Arm) string {
	return r.call("UpdateHash", hashCall{r.rollout, canary, stable}) +
		r.call("SetWeight", weightCall{r.rollout, weight, arms})
}

func (r *rig) expect(failure, wanted string) {
	r.Helper()
	if !strings.Contains(failure, wanted) || wanted == "" && failure != "" {
		r.Fatalf("got the failure %q, wanted %q", failure, wanted)
	}
}

func (r *rig) expectVerified(weight int32, wanted bool) {
	r.Helper()
	var verdict Verdict
	var arguments any = weightCall{Rollout: r.rollout, DesiredWeight: weight}
	err := r.argo.Call("Plugin.VerifyWeight", &arguments, &verdict)
	if err != nil || verdict.Err.ErrorString != "" || (verdict.Verified == 1) != wanted {
		r.Fatalf("weight %d: got %+v, %v; wanted %v", weight, verdict, err, wanted)
	}
}

func (r *rig) expectSpec(wanted intentSpec) {
	r.Helper()
	if got := r.api.get("cart").Spec; !reflect.DeepEqual(got, wanted) {
		r.Fatalf("got %+v, wanted %+v", got, wanted)
	}
}

const unanswered = "no meshlet has applied"

func TestArgoWaitsForTheAgent(t *testing.T) {
	r := newRig(t, time.Hour)
	r.expect(r.pass("aaa", "bbb", 20), unanswered)
	r.expectSpec(intentSpec{StableHash: "aaa", CanaryHash: "bbb", Weight: 20})
	r.expectVerified(20, false)

	r.api.answer("cart", "False", "ForeignEntry")
	r.expect(r.pass("aaa", "bbb", 20), "ForeignEntry: as the agent says")

	r.api.answer("cart", "True", "InForce")
	r.expect(r.pass("aaa", "bbb", 20), "")
	r.expectVerified(20, true)
	r.expect(r.pass("aaa", "bbb", 20), "")
	r.expectVerified(50, false)
	if len(r.router.notes) != 0 {
		t.Fatalf("a pass has left %+v", r.router.notes)
	}
	if generation := r.api.get("cart").Generation; generation != 2 {
		t.Fatalf("three equal passes left generation %d", generation)
	}

	// The answer to the last spec is none to the next.
	r.expect(r.pass("aaa", "bbb", 0), unanswered)
	r.expectSpec(intentSpec{StableHash: "aaa", CanaryHash: "bbb"})
}

func TestAnAnswerEndsTheWait(t *testing.T) {
	r := newRig(t, time.Hour)
	r.api.answerWhenWatched = true
	r.router.wait = time.Minute
	r.expect(r.pass("aaa", "bbb", 20), "")
	r.expectVerified(20, true)
}

func TestArgoMayScaleUpWhatTheAgentWaitsFor(t *testing.T) {
	r := newRig(t, time.Hour)
	r.expect(r.pass("aaa", "bbb", 80), unanswered)
	r.api.answer("cart", "False", "AwaitingPods")
	r.expect(r.pass("aaa", "bbb", 80), "")
	r.expectVerified(80, false)
}

func TestARolloutWithoutPodsNeedsNoAgent(t *testing.T) {
	r := newRig(t, time.Hour)
	r.rollout.Status.AvailableReplicas = 0
	r.expect(r.pass("aaa", "bbb", 0), "")
	r.expect(r.pass("aaa", "bbb", 20), unanswered) // Its status is behind: the canary has pods.
	r.rollout.Spec.Replicas = 0
	r.expect(r.pass("aaa", "bbb", 20), "")
	r.expectVerified(20, true)
}

func TestAFirstDeploymentNeedsNoAgent(t *testing.T) {
	r := newRig(t, time.Hour)
	r.rollout.ObjectMeta.Name = "new"
	r.expect(r.pass("", "aaa", 0), "")
	r.expect(r.pass("aaa", "aaa", 0), "")
	r.expectVerified(0, true)
	r.expect(r.pass("aaa", "bbb", 0), unanswered)
}

func TestAnUndoOfAnAdoptedCanaryIsNoFirstDeployment(t *testing.T) {
	r := newRig(t, time.Hour)
	r.rollout.ObjectMeta.Name = "adopted"
	r.expect(r.pass("aaa", "bbb", 50), unanswered)
	r.api.answer("adopted", "True", "InForce")
	r.expect(r.pass("aaa", "aaa", 0), unanswered)
}

func TestPatienceEndsButNeverAtStablesCost(t *testing.T) {
	r := newRig(t, 0)
	r.expect(r.pass("aaa", "bbb", 20), "")
	r.expectVerified(20, false)
	r.expect(r.pass("bbb", "bbb", 0), unanswered)

	r.rollout.Spec.Strategy.Canary.DynamicStableScale = true
	r.expect(r.pass("aaa", "bbb", 20), unanswered)
	r.expect(r.pass("aaa", "bbb", 0), "")
}

func TestPatienceNeverRemovesACanaryThatHasTraffic(t *testing.T) {
	r := newRig(t, 0)
	r.expect(r.pass("aaa", "bbb", 50), "")
	r.api.answer("cart", "True", "InForce")
	r.expect(r.pass("aaa", "bbb", 50), "")

	r.expect(r.pass("aaa", "ccc", 0), unanswered)
	r.expect(r.call("InitPlugin", nil), "") // Argo's controller has restarted.
	r.expect(r.pass("aaa", "ccc", 0), unanswered)
	r.api.answer("cart", "True", "InForce")
	r.expect(r.pass("aaa", "ccc", 0), "")
}

func TestAnAbortReleasesAReplacedCanaryAfterThePatience(t *testing.T) {
	for _, next := range []string{"aaa", "ccc"} {
		r := newRig(t, time.Hour)
		r.expect(r.pass("aaa", "bbb", 50), unanswered)
		r.api.answer("cart", "True", "InForce")
		r.rollout.Status.Abort = true
		r.expect(r.pass("aaa", next, 0), unanswered)

		r.router.patience = 0
		r.expect(r.pass("aaa", next, 0), "")
		r.expectVerified(0, false)
		r.rollout.Status.Abort = false
		r.expect(r.pass("aaa", next, 0), "")
		r.expect(r.pass("bbb", "bbb", 0), unanswered) // Stable's pods are never given up.

		// A retry ends it.
		r.expect(r.pass("aaa", "bbb", 20), "")
		r.expect(r.pass("aaa", next, 0), unanswered)
	}
}

func TestADrainBeforeTheHashesNamesTheNewCanary(t *testing.T) {
	for _, row := range []struct {
		current, named string
		weight         int32
	}{{"ccc", "ccc", 0}, {"ccc", "ccc", 20}, {"aaa", "aaa", 0}, {"aaa", "bbb", 20}} {
		r := newRig(t, 0)
		r.expect(r.pass("aaa", "bbb", 50), "")
		r.rollout.Status.StableRS, r.rollout.Status.CurrentPodHash = "aaa", row.current
		r.expect(r.call("SetWeight", weightCall{Rollout: r.rollout, DesiredWeight: row.weight}), "")
		r.expectSpec(intentSpec{StableHash: "aaa", CanaryHash: row.named, Weight: row.weight})
	}
}

func TestManagedRoutesAndArms(t *testing.T) {
	r := newRig(t, 0)
	header, mirror := headerCall{Rollout: r.rollout}, mirrorCall{Rollout: r.rollout}
	header.SetHeaderRoute.Name, mirror.SetMirrorRoute.Name = "testers", "shadow"
	r.expect(r.call("SetHeaderRoute", header)+r.pass("aaa", "bbb", 0), "")
	mirror.Rollout.Status.CurrentStepIndex = 2
	arm := Arm{5, "cart-trial", "ccc"}
	r.expect(r.call("SetMirrorRoute", mirror)+r.pass("aaa", "bbb", 10, arm), "")
	r.expectSpec(intentSpec{"aaa", "bbb", 10, 0, []Arm{arm}, []managedRoute{{"testers", 0}, {"shadow", 2}}})

	r.expect(r.call("RemoveManagedRoutes", removeCall{r.rollout})+r.pass("aaa", "bbb", 0), "")
	r.expectSpec(intentSpec{StableHash: "aaa", CanaryHash: "bbb"})

	// Routes do not pass from one canary to the next.
	r.expect(r.call("SetHeaderRoute", header)+r.pass("aaa", "bbb", 0)+r.pass("aaa", "ccc", 0), "")
	r.expectSpec(intentSpec{StableHash: "aaa", CanaryHash: "ccc"})
}

func TestANewRolloutTakesTheIntentOver(t *testing.T) {
	r := newRig(t, 0)
	r.rollout.ObjectMeta.UID = "2"
	r.expect(r.pass("aaa", "aaa", 0), "")
	if owner := metav1.GetControllerOf(r.api.get("cart")); owner.UID != "2" || owner.Kind != "Rollout" {
		t.Fatalf("the owner is %+v", owner)
	}
}

func TestAnIntentThatCannotBeWrittenHoldsArgoOnlyForItsPatience(t *testing.T) {
	const unwritten = "cannot write the TrafficIntent"
	r := newRig(t, time.Hour)
	weights := &r.rollout.Status.Canary.Weights
	weights.Stable, weights.Canary = Arm{50, "", "aaa"}, Arm{50, "", "bbb"}
	r.api.server.Close()
	r.expect(r.pass("aaa", "bbb", 50), unwritten)

	r.router.patience = 0
	r.expect(r.pass("aaa", "bbb", 80), "")
	r.expectVerified(80, false)
	r.expect(r.pass("aaa", "bbb", 0), "")
	r.expect(r.pass("aaa", "ccc", 0), unwritten)
	r.expect(r.pass("bbb", "bbb", 0), unwritten)
	r.rollout.Spec.Strategy.Canary.DynamicStableScale = true
	r.expect(r.pass("aaa", "bbb", 80), unwritten)
}

func TestCallsOverlap(t *testing.T) {
	r := newRig(t, 0)
	var group sync.WaitGroup
	for _, name := range strings.Fields("a b c d e f") {
		other := *r
		other.rollout.ObjectMeta.Name, other.rollout.ObjectMeta.UID = name, name
		group.Add(1)
		go func() {
			defer group.Done()
			if failure := other.pass("aaa", name, 20); failure != "" || r.api.get(name).Spec.CanaryHash != name {
				t.Errorf("%s: %q, %+v", name, failure, r.api.get(name).Spec)
			}
		}()
	}
	group.Wait()
}

// Argo's own type has pointers, and far more fields.
func TestAFullerRolloutDecodes(t *testing.T) {
	type canary struct {
		DynamicStableScale bool
		Steps              []map[string]*int32
	}
	var sent struct {
		ObjectMeta metav1.ObjectMeta
		Spec       struct {
			Replicas *int32
			Strategy struct{ Canary *canary }
		}
	}
	three := int32(3)
	sent.ObjectMeta = metav1.ObjectMeta{Name: "cart", UID: "1", CreationTimestamp: metav1.Now()}
	sent.Spec.Replicas = &three
	sent.Spec.Strategy.Canary = &canary{true, []map[string]*int32{{"setWeight": &three}}}

	var wire bytes.Buffer
	var got Rollout
	if err := gob.NewEncoder(&wire).Encode(sent); err != nil {
		t.Fatal(err)
	}
	err := gob.NewDecoder(&wire).Decode(&got)
	if err != nil || got.ObjectMeta.UID != "1" || got.Spec.Replicas != 3 ||
		!got.Spec.Strategy.Canary.DynamicStableScale {
		t.Fatalf("got %+v, %v", got, err)
	}
}
