package server

import (
	"os"
	"runtime/debug"
)

// TuneGC is for a process that is only a server, and whose operator has not set GOGC. Each collection
// walks the whole state, which at Go's default pace takes a fifth of a busy leader's time.
func TuneGC() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300)
	}
}
