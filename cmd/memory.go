package cmd

import (
	"os"
	"runtime/debug"
)

// manyHosts is roughly the number of hosts from which their connections use more memory than the rest of the program.
const manyHosts = 200

// saveMemory makes a run on many hosts collect garbage twice as often, unless GOGC is set. Such a run mostly waits for
// the network, so it has CPU time to spare.
func saveMemory(hosts int) {
	if hosts >= manyHosts && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
}
