# A scripted firm that releases a server on Kubernetes, loses it, and restores it. See docs/kubernetes.md.
name: lantern
task: Run a news server in production, with at least three headlines on its front page.
budget: 1M
board: {mode: auto, max_budget: 5M}
defaults:
  model: playbook/news-server
  # With no VM, add `isolation: namespace`.
production: kubernetes
keep_production: 1h
scenario: {name: production-incident}
checks:
  headlines: {run: ./checks/headlines.sh, goal: true}
