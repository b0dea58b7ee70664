package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
)

const requestTimeout = 10 * time.Second

// router answers Argo. Each of Argo's passes ends in setWeight, so what comes before is only noted,
// and a pass is one write: no agent ever sees a new canary with the old one's weight.
type router struct {
	connect  func() (dynamic.Interface, error)
	wait     time.Duration // For an answer, in one call.
	patience time.Duration // For an answer, over many calls.

	client dynamic.Interface
	mutex  sync.Mutex // Calls about different Rollouts overlap.
	notes  map[string]*notes
}

// notes is what is remembered of a Rollout, only while a pass or a wait is under way.
type notes struct {
	hashes       *[2]string
	removeRoutes bool
	routes       []managedRoute
	failingSince time.Time
	aborted      bool   // During this wait, and no canary has been given weight since.
	inForce      *int32 // The weight that this pass has found applied.
}

func (r *router) start() (err error) {
	r.notes = map[string]*notes{}
	r.client, err = r.connect()
	return err
}

// Argo works on one Rollout in one thread at a time, so only the map needs the lock.
func (r *router) notesOf(rollout *Rollout) *notes {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.notes[rollout.ObjectMeta.UID] == nil {
		r.notes[rollout.ObjectMeta.UID] = &notes{}
	}
	return r.notes[rollout.ObjectMeta.UID]
}

func (r *router) forget(rollout *Rollout) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.notes, rollout.ObjectMeta.UID)
}

func (r *router) intentsOf(rollout *Rollout) dynamic.ResourceInterface {
	return r.client.Resource(intentResource).Namespace(rollout.ObjectMeta.Namespace)
}

func (r *router) setHashes(rollout *Rollout, stable, canary string) {
	r.notesOf(rollout).hashes = &[2]string{stable, canary}
}

func (r *router) setRoute(rollout *Rollout, name string) {
	n := r.notesOf(rollout)
	n.routes = withRoute(n.routes, managedRoute{name, rollout.Status.CurrentStepIndex})
}

func (r *router) removeRoutes(rollout *Rollout) {
	n := r.notesOf(rollout)
	n.removeRoutes, n.routes = true, nil
}

func withRoute(routes []managedRoute, route managedRoute) []managedRoute {
	routes = slices.Clone(routes)
	for i := range routes {
		if routes[i].Name == route.Name {
			routes[i] = route
			return routes
		}
	}
	return append(routes, route)
}

func (n *notes) applyTo(spec *intentSpec) {
	// Argo skips the routes' removal if a new canary has pods before it looks.
	canary := spec.CanaryHash
	if n.hashes != nil {
		spec.StableHash, spec.CanaryHash = n.hashes[0], n.hashes[1]
	}
	if n.removeRoutes || spec.CanaryHash != canary {
		spec.ManagedRoutes = nil
	}
	for _, route := range n.routes {
		spec.ManagedRoutes = withRoute(spec.ManagedRoutes, route)
	}
}

// hasNothingToRoute is true if no traffic can go astray. No agent leads a Rollout without pods, so
// waiting for one would keep it from ever getting any.
func hasNothingToRoute(rollout *Rollout, i *intent) bool {
	// The second generation is the one that names the first stable revision.
	first := i.Generation <= 2 && (i.Spec.StableHash == "" || i.Spec.StableHash == i.Spec.CanaryHash) &&
		(i.Status.StableHash == "" || i.Status.StableHash == i.Spec.CanaryHash) && i.Status.CanaryHash == ""
	return rollout.Spec.Replicas == 0 ||
		i.Spec.Weight == 0 && (rollout.Status.AvailableReplicas == 0 || first)
}

// endangersPods is true if Argo, taking wanted for applied, would remove pods that still have their
// traffic, and for another cause than that the present canary is given less. An abort gives up any
// canary, also one that has been replaced.
func (n *notes) endangersPods(rollout *Rollout, wanted intentSpec, now routed) bool {
	return now.stableHash != "" && now.stableHash != wanted.StableHash ||
		now.canaryHash != "" && now.canaryHash != wanted.CanaryHash && !n.aborted ||
		rollout.Spec.Strategy.Canary.DynamicStableScale && wanted.Weight > now.weight
}

// recorded is what Argo last got past setWeight, for when the intent cannot be had.
func recorded(rollout *Rollout) routed {
	weights := rollout.Status.Canary.Weights
	now := routed{stableHash: weights.Stable.PodTemplateHash, weight: weights.Canary.Weight}
	if now.weight > 0 {
		now.canaryHash = weights.Canary.PodTemplateHash
	}
	return now
}

// setWeight fails while the intent is not in force, which is the only thing that also keeps Argo
// from scaling down. But then Argo cannot abort either, so it gives way after r.patience, whatever
// the cause; Argo still takes no setWeight step, since isInForce goes on saying no.
func (r *router) setWeight(rollout *Rollout, weight int32, arms []Arm) error {
	n, intents := r.notesOf(rollout), r.intentsOf(rollout)
	n.inForce = nil
	// After an undo, Argo clears an abort in the first pass that gets through.
	n.aborted = rollout.Status.Abort || n.aborted && weight == 0
	dynamicUndo := weight > 0 && rollout.Status.StableRS == rollout.Status.CurrentPodHash
	if n.hashes == nil && !dynamicUndo {
		// Argo drains a replaced canary before it names the new one, but the agents know by then.
		// Only on a dynamic undo does it go on naming the old one.
		r.setHashes(rollout, rollout.Status.StableRS, rollout.Status.CurrentPodHash)
	}
	change := func(spec *intentSpec) {
		n.applyTo(spec)
		spec.Weight, spec.Arms = weight, arms
		spec.MaxTrafficWeight = rollout.Spec.Strategy.Canary.TrafficRouting.MaxTrafficWeight
	}
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	current, err := writeIntent(ctx, intents, rollout, change)
	if err != nil {
		wanted := firstSpec(rollout)
		change(&wanted)
		return r.hold(n, n.endangersPods(rollout, wanted, recorded(rollout)), fmt.Errorf(
			"cannot write the TrafficIntent (is its CRD installed, and has Argo its role?): %w", err))
	}
	*n = notes{failingSince: n.failingSince, aborted: n.aborted}

	inForce := func(i *intent) bool { return i.isApplied() || hasNothingToRoute(rollout, i) }
	mayGoOn := func(i *intent) bool { return inForce(i) || i.awaitsPods() }
	ctx, cancel = context.WithTimeout(ctx, r.wait)
	defer cancel()
	if current = awaitIntent(ctx, intents, current, mayGoOn); inForce(current) {
		*n = notes{inForce: &weight}
		return nil
	} else if mayGoOn(current) {
		r.forget(rollout)
		return nil
	}

	err = errors.New("no meshlet has applied the TrafficIntent; see whether the agents on the " +
		"nodes of this Rollout's pods are running, and reach Redis")
	if answer := current.answer(); answer != nil {
		err = fmt.Errorf("%s: %s", answer.Reason, answer.Message)
	}
	return r.hold(n, n.endangersPods(rollout, current.Spec, current.routed()), err)
}

// hold returns cause, or nil once patience has run out and giving way is safe.
func (r *router) hold(n *notes, dangerous bool, cause error) error {
	if n.failingSince.IsZero() {
		n.failingSince = time.Now()
	}
	if time.Since(n.failingSince) >= r.patience && !dangerous {
		return nil
	}
	return cause
}

// isInForce ends a pass. Argo asks straight after setWeight, so there is nothing new to read.
func (r *router) isInForce(rollout *Rollout, weight int32) bool {
	n := r.notesOf(rollout)
	if n.failingSince.IsZero() {
		r.forget(rollout)
	}
	return n.inForce != nil && *n.inForce == weight
}
