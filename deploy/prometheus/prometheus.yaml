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
