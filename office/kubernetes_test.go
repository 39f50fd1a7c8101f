package office_test

import (
	"fmt"

	"holdco/office"
	"holdco/office/spec"
)

func (s *story) orders() string {
	var places, sites []string
	for _, place := range office.WantedSandboxes(s, s.Now) {
		places = append(places, place.Name)
		for _, rule := range place.Rules {
			if place.Name == spec.KubeSandbox {
				sites = append(sites, rule.GetNet())
			}
		}
	}
	o := office.KubeOrdersOf(s, s.Now)
	return fmt.Sprintf("sandboxes %v; levels %v; pods reach %v; wipes %d; release %q", places, o.Levels, sites, o.Wipes, o.Release)
}
