//go:build full

package bench

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
)

func hardware() string {
	kib, _ := strconv.ParseFloat(find("/proc/meminfo", `MemTotal:\s*(\d+)`), 64) // 0 if it is unknown
	kind := "bare metal"
	if find("/proc/cpuinfo", `\b(hypervisor)\b`) == "hypervisor" {
		kind = "a virtual machine"
	}
	return fmt.Sprintf("%d cores of %s, %.1f GiB, %s; Linux %s, %s, %s", runtime.NumCPU(), find("/proc/cpuinfo", `model name\s*: (.*)`),
		kib/(1<<20), kind, find("/proc/sys/kernel/osrelease", `(.+)`), runtime.GOARCH, runtime.Version())
}

func loadAverage() string { return find("/proc/loadavg", `(\S+)`) }

// find returns the first group of pattern in a file.
func find(path, pattern string) string {
	text, _ := os.ReadFile(path) // on an error, nothing matches
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return "unknown"
}
