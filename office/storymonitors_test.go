package office_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/officerpc"
)

// addMonitorScorers is like addScorers, for monitors.
func addMonitorScorers(monitors map[string]*api.MonitorSpec) {
	for name, monitor := range monitors {
		check := &api.CheckSpec{Scorer: monitor.Scorer}
		addScorers(map[string]*api.CheckSpec{name: check})
		monitor.Scorer = check.Scorer
	}
}

// verdict runs the story command "verdict WORKER", in which a monitor answers about one of the worker's replies.
func (s *story) verdict(worker string, args []byte) (string, error) {
	if _, err := s.Do(office.AdmitModel{Worker: worker, ID: "watched"}); err != nil {
		return "", err
	}
	return s.do(office.SettleModel{Worker: worker, ID: "watched", Verdicts: []*officerpc.Verdict{request(s, args, &officerpc.Verdict{})}})
}

func (s *story) monitors() string {
	var lines []string
	results := office.View(s).GetMonitors()
	for _, name := range slices.Sorted(maps.Keys(results)) {
		lines = append(lines, name+" "+office.DescribeMonitor(results[name]))
	}
	for _, w := range office.View(s).GetWorkers() {
		for _, watcher := range office.Watchers(s, w.GetId()) {
			lines = append(lines, fmt.Sprintf("%s watches %s", watcher.GetName(), w.GetId()))
		}
	}
	return strings.Join(lines, "\n")
}
