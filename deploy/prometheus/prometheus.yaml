# Prometheus asks the servers where the nodes are. Put in your servers' --http addresses, and write the
# output of `holdco token create --role viewer --ttl 365d` to the credentials_file.
# Nodes that several servers name are scraped once.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: holdco
    http_sd_configs:
      - {url: "https://host1:7480/v1/targets", authorization: &token {type: Bearer, credentials_file: /etc/prometheus/holdco.token}}
      - {url: "https://host2:7480/v1/targets", authorization: *token}
      - {url: "https://host3:7480/v1/targets", authorization: *token}
    # A certificate seldom holds an address, so a server with TLS is scraped by its node's name. Add your domain, as in
    # ${1}.example.com${2}, or remove this rule if the certificates do hold addresses.
    relabel_configs:
      - source_labels: [__scheme__, node, __address__]
        regex: 'https;(.+);(?:[\d.]+|\[.+\])(:\d+)'
        target_label: __address__
        replacement: ${1}${2}
