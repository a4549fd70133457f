package cmd

import (
	"os"
	"runtime/debug"
)

// manyHosts is about where the hosts' connections come to outweigh the rest of the program.
const manyHosts = 200

// saveMemory has a run on many hosts collect its garbage twice as often, unless GOGC says otherwise.
// Such a run mostly waits for the network, so it has the processor to spare.
func saveMemory(hosts int) {
	if hosts >= manyHosts && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
}
