# One worker does one problem. sweep.yaml adds the teams and the other problems, and README.md says what this study asks.
name: toolshop
company: Toolshop
task: |
  Put two shell scripts on the branch main. Each reads standard input.
  - sum.sh prints the sum of the whole numbers that it is given, one on each line.
  - max.sh prints the largest of the whole numbers that it is given, one on each line.
  Both print 0 if the input is empty.
budget: 1M # the same for every shape, since a team's tokens come out of it
repo: ./start
production: none
hiring: closed
access: closed
time_limit: 30m
ceo: {name: Ines, grants: [admin on git]}
defaults:
  model: playbook/./workers.yaml # a script; README.md says how to put a real model in
  isolation: namespace
checks:
  works: {run: ./checks/works.sh, files: [./checks/numbers.cases], goal: true}
