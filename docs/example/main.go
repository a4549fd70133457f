// Command example drives a cluster from Go: it shows the plan for a cluster file, and carries it out unless that would destroy something.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: example CLUSTER-FILE")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(path string) error {
	file, err := config.Load(path)
	if err != nil {
		return err
	}
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	// With no Confirm, a plan that removes a node or deletes data is refused.
	options := cluster.Options{
		Interrupt: interrupted.Done(), // stops at a safe point, where a cancelled context would roll back
	}

	ctx := context.Background()
	plan, err := cluster.Preview(ctx, file, options)
	if err != nil {
		return err
	}
	for _, stage := range plan.Stages {
		fmt.Printf("%s: %d steps\n", stage.Name, len(stage.Steps))
	}
	if _, err := cluster.Up(ctx, file, options); err != nil {
		return err
	}
	version, err := cluster.ServerVersion(ctx, file, options)
	if err != nil {
		return err
	}
	fmt.Println("Kubernetes", version, "is ready; its kubeconfig is", cluster.KubeconfigPath(file))
	return nil
}
