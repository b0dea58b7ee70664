// Command meshlet-router is the traffic-router plugin "meshlet/router" for Argo Rollouts.
//
// It routes nothing. It writes what Argo wants into a TrafficIntent, and keeps Argo waiting until a
// meshlet agent says that this is in force.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/hashicorp/go-plugin"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	patience := flag.Duration("patience", 5*time.Minute,
		"how long to hold a Rollout still for an intent that is not applied")
	install := flag.String("install", "", "copy this program to that path, and exit")
	flag.Parse()

	if *install != "" {
		if err := copySelf(*install); err != nil {
			fmt.Fprintln(os.Stderr, "meshlet-router:", err)
			os.Exit(1)
		}
		return
	}
	router := &router{connect: connect, wait: 2 * time.Second, patience: *patience}
	plugin.Serve(&plugin.ServeConfig{HandshakeConfig: handshake, Plugins: plugins(router)})
}

// connect uses $KUBECONFIG if it is set, and otherwise the service account of Argo's pod.
func connect() (dynamic.Interface, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // Argo's workers bound the rate.
	return dynamic.NewForConfig(config)
}

// copySelf stands in for cp, which the image lacks.
func copySelf(path string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	target, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	if _, err := io.Copy(target, self); err != nil {
		target.Close()
		return err
	}
	return target.Close()
}
