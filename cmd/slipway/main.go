// Command slipway runs Kubernetes on your own machines.
package main

import (
	"os"

	"github.com/slipway-k8s/slipway/cmd"
)

func main() { os.Exit(cmd.Main(os.Args)) }
