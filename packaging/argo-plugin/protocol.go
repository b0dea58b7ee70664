package main

import (
	"encoding/gob"
	"errors"
	"fmt"
	"net/rpc"

	"github.com/hashicorp/go-plugin"
)

var handshake = plugin.HandshakeConfig{
	ProtocolVersion:  1,
	MagicCookieKey:   "ARGO_ROLLOUTS_RPC_PLUGIN",
	MagicCookieValue: "trafficrouter",
}

// Rollout is the part of Argo's object that is read here. Gob matches fields by name, passes over
// the rest, and sends no zero value, even behind a pointer.
type Rollout struct {
	ObjectMeta struct{ Name, Namespace, UID string }
	Spec       struct {
		Replicas int32
		Strategy struct {
			Canary struct {
				DynamicStableScale bool
				TrafficRouting     struct{ MaxTrafficWeight int32 }
			}
		}
	}
	Status struct {
		Abort                               bool
		StableRS, CurrentPodHash            string
		CurrentStepIndex, AvailableReplicas int32
		Canary                              struct{ Weights struct{ Stable, Canary Arm } }
	}
}

// Arm is one destination's share of the traffic.
type Arm struct {
	Weight          int32  `json:"weight"`
	ServiceName     string `json:"serviceName"`
	PodTemplateHash string `json:"podTemplateHash"`
}

// Argo sends each call's arguments as an interface value, under a name of their own. Gob allows a
// type only one name.
type (
	hashCall struct {
		Rollout                Rollout
		CanaryHash, StableHash string
	}
	weightCall struct {
		Rollout                Rollout
		DesiredWeight          int32
		AdditionalDestinations []Arm
	}
	headerCall struct {
		Rollout        Rollout
		SetHeaderRoute struct{ Name string }
	}
	mirrorCall struct {
		Rollout        Rollout
		SetMirrorRoute struct{ Name string }
	}
	removeCall struct{ Rollout Rollout }
)

func init() {
	gob.RegisterName("UpdateHashArgs", &hashCall{})
	gob.RegisterName("SetWeightAndVerifyWeightArgs", &weightCall{})
	gob.RegisterName("SetHeaderArgs", &headerCall{})
	gob.RegisterName("SetMirrorArgs", &mirrorCall{})
	gob.RegisterName("RemoveManagedRoutesArgs", &removeCall{})
}

// Reply is a success if it is empty.
type Reply struct{ ErrorString string }

// Verdict answers VerifyWeight.
type Verdict struct {
	Verified int32 // 1 for yes.
	Err      Reply
}

// Server has Argo's methods, in the form that net/rpc wants.
type Server struct{ router *router }

func serve[Call any](arguments any, reply *Reply, handle func(*Call) error) error {
	call, ok := arguments.(*Call)
	if !ok {
		return fmt.Errorf("unexpected arguments of type %T", arguments)
	}
	if err := handle(call); err != nil {
		reply.ErrorString = err.Error()
	}
	return nil
}

func (s *Server) InitPlugin(_ any, reply *Reply) error {
	if err := s.router.start(); err != nil {
		reply.ErrorString = "cannot reach Kubernetes: " + err.Error()
	}
	return nil
}

func (s *Server) Type(_ any, reply *string) error {
	*reply = "meshlet"
	return nil
}

func (s *Server) UpdateHash(arguments any, reply *Reply) error {
	return serve(arguments, reply, func(call *hashCall) error {
		s.router.setHashes(&call.Rollout, call.StableHash, call.CanaryHash)
		return nil
	})
}

func (s *Server) SetHeaderRoute(arguments any, reply *Reply) error {
	return serve(arguments, reply, func(call *headerCall) error {
		s.router.setRoute(&call.Rollout, call.SetHeaderRoute.Name)
		return nil
	})
}

func (s *Server) SetMirrorRoute(arguments any, reply *Reply) error {
	return serve(arguments, reply, func(call *mirrorCall) error {
		s.router.setRoute(&call.Rollout, call.SetMirrorRoute.Name)
		return nil
	})
}

func (s *Server) RemoveManagedRoutes(arguments any, reply *Reply) error {
	return serve(arguments, reply, func(call *removeCall) error {
		s.router.removeRoutes(&call.Rollout)
		return nil
	})
}

func (s *Server) SetWeight(arguments any, reply *Reply) error {
	return serve(arguments, reply, func(call *weightCall) error {
		return s.router.setWeight(&call.Rollout, call.DesiredWeight, call.AdditionalDestinations)
	})
}

// VerifyWeight never gives an error, since Argo would take that as leave to go on and promote.
func (s *Server) VerifyWeight(arguments any, verdict *Verdict) error {
	return serve(arguments, &verdict.Err, func(call *weightCall) error {
		if s.router.isInForce(&call.Rollout, call.DesiredWeight) {
			verdict.Verified = 1
		}
		return nil
	})
}

type routerPlugin struct{ router *router }

func (p routerPlugin) Server(*plugin.MuxBroker) (any, error) {
	return &Server{p.router}, nil
}

func (routerPlugin) Client(*plugin.MuxBroker, *rpc.Client) (any, error) {
	return nil, errors.New("the client is Argo's")
}

func plugins(router *router) plugin.PluginSet {
	return plugin.PluginSet{"RpcTrafficRouterPlugin": routerPlugin{router}}
}
