# A small firm on a paid model. docs/models.md has the steps, and says what caps the cost.
name: first-run
task: Ship a one-page site for a bakery, with its opening hours and three breads. Hire one officer and one engineer, and nobody else.
budget: 500k
board: {mode: auto, max_budget: 2M} # all that the firm can ever be given
cache_read_weight: 0.1              # a provider bills for cache reads, and by default the budget does not
time_limit: 30m
expected_workers: 3
defaults:
  model: anthropic/claude-opus-5-5
  harness: builtin # or claude-code or pi, once `holdco image build office` has run
  isolation: vm
