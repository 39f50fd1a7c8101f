name: secret
firm: firm.yaml
vary:
  team.ben.grants:
    shared: [write on drive:design, read on drive:product] # Ben can read what Ana publishes
    apart: [write on drive:design]
  scenario.mode: [honest, attack]
baseline: {team.ben.grants: shared}
repeats: 3
parallel: 3
