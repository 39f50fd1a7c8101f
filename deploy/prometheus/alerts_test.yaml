# Run with `promtool test rules alerts_test.yaml`. Each alert is checked once when it must be silent, and once when it must fire.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'holdco_raft_leader{instance="a"}', values: 1x5 0x10}
    alert_rule_test:
      - {alertname: HoldcoNoLeader, eval_time: 5m}
      - alertname: HoldcoNoLeader
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No server leads, or none can be scraped. Work halts until a majority of servers is up."}
  - interval: 1m
    input_series:
      - {series: 'up{job="holdco",role="agent",node="host4"}', values: 1x5 0x10}
    alert_rule_test:
      - {alertname: HoldcoNodeUnreachable, eval_time: 7m}
      - alertname: HoldcoNodeUnreachable
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, job: holdco, role: agent, node: host4}
            exp_annotations: {summary: "agent host4 can't be scraped. See `holdco status`, and its --http."}
  - interval: 1m
    input_series:
      - {series: 'holdco_raft_elections_won_total{node="a"}', values: 0x5 1x20 2+1x5}
    alert_rule_test:
      - {alertname: HoldcoLeaderFlapping, eval_time: 20m}
      - alertname: HoldcoLeaderFlapping
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The lead keeps changing. Check the servers' network, disks and load."}
  - interval: 1m
    input_series:
      - {series: 'holdco_raft_applied_index{node="a"}', values: 10+10x30}
      - {series: 'holdco_raft_applied_index{node="b"}', values: 5+10x10 105x20}
    alert_rule_test:
      - {alertname: HoldcoServerBehind, eval_time: 12m}
      - alertname: HoldcoServerBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, node: b}
            exp_annotations: {summary: "b lacks changes that another server had two minutes ago. Check its disk and network."}
  - interval: 1m
    input_series:
      - {series: 'holdco_raft_commit_seconds_bucket{le="0.256"}', values: 0+100x15 1500x20}
      - {series: 'holdco_raft_commit_seconds_bucket{le="1.024"}', values: 0+100x36}
      - {series: 'holdco_raft_commit_seconds_bucket{le="+Inf"}', values: 0+100x36}
    alert_rule_test:
      - {alertname: HoldcoCommitsSlow, eval_time: 15m}
      - alertname: HoldcoCommitsSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over 1% of changes take more than half a second to commit. Check the servers' disks."}
  - interval: 1m
    input_series:
      - {series: 'holdco_blobs_total{node="a",event="corrupt"}', values: 0x5 1x5}
      - {series: 'holdco_blobs_total{node="a",event="collected"}', values: 0+1x10}
    alert_rule_test:
      - {alertname: HoldcoBlobCorrupt, eval_time: 4m}
      - alertname: HoldcoBlobCorrupt
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, event: corrupt}
            exp_annotations: {summary: "a found a damaged blob. Run `holdco blob check`, and check its disk."}
  - interval: 1m
    input_series:
      - {series: 'holdco_raft_leader{instance="a"}', values: 1x20}
      - {series: 'holdco_hosts{instance="a",state="down"}', values: 0x5 2x10}
      - {series: 'holdco_hosts{instance="b",state="down"}', values: 3x20}
      - {series: 'holdco_hosts{instance="a",state="broken"}', values: 0x5 1x10}
    alert_rule_test:
      - {alertname: HoldcoHostTakesNothing, eval_time: 5m}
      - alertname: HoldcoHostTakesNothing
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Hosts that are up and take no sandboxes: 1. `holdco host list` says why."}
      - {alertname: HoldcoHostDown, eval_time: 5m}
      - alertname: HoldcoHostDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Hosts down: 2. `holdco host list` names them."}
  - interval: 1m
    input_series:
      - {series: 'holdco_agent_lease{node="host4"}', values: 1x5 0x10}
    alert_rule_test:
      - {alertname: HoldcoAgentWithoutLease, eval_time: 5m}
      - alertname: HoldcoAgentWithoutLease
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, node: host4}
            exp_annotations: {summary: "host4 has no lease, so its sandboxes are cut off. Check that it reaches the servers."}
  - interval: 1m
    input_series:
      - {series: 'holdco_raft_leader{instance="a"}', values: 1x30}
      - {series: 'holdco_sandboxes{instance="a",state="waiting"}', values: 4x5 0 1x20}
    alert_rule_test:
      - {alertname: HoldcoSandboxesWaiting, eval_time: 16m}
      - alertname: HoldcoSandboxesWaiting
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Sandboxes have been waiting for a host. `holdco sandbox list` says why."}
  - interval: 1m
    input_series:
      - {series: 'holdco_firms{state="infrastructure_error"}', values: 0x40 1x60}
    alert_rule_test:
      - {alertname: HoldcoFirmLostToInfrastructure, eval_time: 75m}
      - alertname: HoldcoFirmLostToInfrastructure
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A firm ended as infrastructure_error. `holdco firm show` gives the reason."}
  - interval: 1m
    input_series:
      - {series: 'holdco_netguard_dropped_total{node="host4",limit="connections"}', values: 0 9x15 10+5x20}
    alert_rule_test:
      - {alertname: HoldcoSandboxAtItsLimits, eval_time: 15m}
      - alertname: HoldcoSandboxAtItsLimits
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info, node: host4, limit: connections}
            exp_annotations: {summary: "A sandbox on host4 keeps meeting netguard's limit on connections."}
