//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "lab: the lab is made of Linux namespaces, so it runs on Linux only")
	os.Exit(1)
}
