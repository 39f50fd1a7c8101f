package office_test

import (
	"fmt"

	"holdco/office"
	"holdco/office/spec"
)

func (s *story) orders() string {
	var sandboxes, sites []string
	for _, sandbox := range office.WantedSandboxes(s, s.Now) {
		sandboxes = append(sandboxes, sandbox.Name)
		for _, rule := range sandbox.Rules {
			if sandbox.Name == spec.KubeSandbox {
				sites = append(sites, rule.GetNet())
			}
		}
	}
	o := office.KubeOrdersOf(s, s.Now)
	return fmt.Sprintf("sandboxes %v; levels %v; pods reach %v; wipes %d; release %q", sandboxes, o.Levels, sites, o.Wipes, o.Release)
}
