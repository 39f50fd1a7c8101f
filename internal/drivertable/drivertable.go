// Package drivertable lists the drivers that run sandboxes, and says in which order they are chosen. It is pure, and is
// shared by the scheduler on servers, which picks a driver for each sandbox, and by the holdco command on a user's machine.
package drivertable

import "slices"

// Names lists every driver, from the strongest isolation to the weakest.
var Names = []string{"firecracker", "qemu", "gvisor", "namespace"}

// preference orders drivers that fit a sandbox equally well, best first. Firecracker is before QEMU because it is faster, and
// gVisor is last because it enforces no exec or file rules.
var preference = []string{"firecracker", "qemu", "namespace", "gvisor"}

// isolations are the values of a profile's isolation, from the weakest to the strongest.
var isolations = []string{"namespace", "gvisor", "vm"}

// Isolation returns the isolation that a driver gives: "namespace" or "gvisor" for the driver of that name, and otherwise "vm".
func Isolation(driver string) string {
	if slices.Contains(isolations, driver) {
		return driver
	}
	return "vm"
}

// Weaker reports whether the offered isolation is weaker than the isolation that a profile asks for.
func Weaker(offered, asked string) bool {
	return slices.Index(isolations, offered) < slices.Index(isolations, asked)
}

// Mismatch ranks an offered isolation against the isolation that a profile asks for. The lowest rank is the best choice: first the
// same isolation, then a stronger one, then a weaker one.
func Mismatch(offered, asked string) int {
	switch {
	case offered == asked:
		return 0
	case !Weaker(offered, asked):
		return 1
	}
	return 2
}

// Preference ranks drivers that fit a sandbox equally well. The lowest rank is the best choice.
func Preference(driver string) int {
	if rank := slices.Index(preference, driver); rank >= 0 {
		return rank
	}
	return len(preference) // A host of a newer release may offer a driver that is not listed here.
}
