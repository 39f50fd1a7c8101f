# Every server reports the counts for the whole cluster, so these rules use only the leader's.
groups:
  - name: holdco
    rules:
      - alert: HoldcoNoLeader
        expr: absent(holdco_raft_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No server leads, or none can be scraped. Work halts until a majority of servers is up.
      - alert: HoldcoNodeUnreachable
        expr: up{job="holdco"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.role }} {{ $labels.node }} can't be scraped. See `holdco status`, and its --http."
      - alert: HoldcoLeaderFlapping
        expr: sum(increase(holdco_raft_elections_won_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: The lead keeps changing. Check the servers' network, disks and load.
      - alert: HoldcoServerBehind
        expr: holdco_raft_applied_index < scalar(max(holdco_raft_applied_index offset 2m))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} lacks changes that another server had two minutes ago. Check its disk and network."
      - alert: HoldcoCommitsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(holdco_raft_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of changes take more than half a second to commit. Check the servers' disks.
      - alert: HoldcoBlobCorrupt
        expr: increase(holdco_blobs_total{event="corrupt"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} found a damaged blob. Run `holdco blob check`, and check its disk."
      - alert: HoldcoHostDown
        expr: max(holdco_hosts{state="down"} and on (instance) holdco_raft_leader == 1) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Hosts down: {{ $value }}. `holdco host list` names them."
      - alert: HoldcoHostTakesNothing
        expr: sum(holdco_hosts{state=~"unreachable|broken|holding"} and on (instance) holdco_raft_leader == 1) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Hosts that are up and take no sandboxes: {{ $value }}. `holdco host list` says why."
      - alert: HoldcoAgentWithoutLease
        expr: holdco_agent_lease == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has no lease, so its sandboxes are cut off. Check that it reaches the servers."
      - alert: HoldcoSandboxesWaiting
        expr: max(holdco_sandboxes{state="waiting"} and on (instance) holdco_raft_leader == 1) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Sandboxes have been waiting for a host. `holdco sandbox list` says why.
      - alert: HoldcoFirmLostToInfrastructure
        expr: max(holdco_firms{state="infrastructure_error"}) > max(holdco_firms{state="infrastructure_error"} offset 30m)
        labels: {severity: warning}
        annotations:
          summary: A firm ended as infrastructure_error. `holdco firm show` gives the reason.
      - alert: HoldcoSandboxAtItsLimits
        expr: sum by (node, limit) (rate(holdco_netguard_dropped_total[5m])) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "A sandbox on {{ $labels.node }} keeps meeting netguard's limit on {{ $labels.limit }}."
