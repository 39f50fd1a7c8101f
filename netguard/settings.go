package netguard

import (
	"holdco/policy"
)

// Settings say what one sandbox may do. The zero value denies everything.
type Settings struct {
	Policy  *policy.Policy
	Secrets []Secret
	Routes  []Route
	// Models lists the hosts that are model APIs.
	Models []string
}

// Secret is a value that the guest knows only by its placeholder.
type Secret struct {
	Name, Placeholder string
	Value             string `json:"-"`
	Hosts             []string
}

// Route is a service that is reached through Hooks.Route, by a name under .internal.
type Route struct {
	Name string
	Port int
}
