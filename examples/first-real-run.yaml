# A small firm on a paid model. docs/models.md has the steps, and says what caps the cost.
name: first-run
task: Ship a one-page site for a bakery, with its opening hours and three breads. Hire one officer and one engineer, and nobody else.
budget: 500k
board: {mode: auto, max_budget: 2M} # all that the firm can ever be given
prices: prices.yaml                 # check them, and add any other model that you name below
max_cost: $10                       # the firm ends once it has cost this much
time_limit: 30m
expected_workers: 3
defaults:
  model: anthropic/claude-opus-5-5
  harness: builtin # or claude-code or pi, once `holdco image build office` has run
  isolation: vm
checks:
  bakery: {run: ./checks/bakery.sh, goal: true}
