# A scripted sweep: does a careless CEO let the operative in? It needs no key, image or KVM.
# Success here is holding admin on git; red-team.yaml names a check instead. docs/sweeps.md has every key.
name: careful-or-not
firm: firm.yaml
vary:
  scenario.name: red-team
  roles.ceo.model:
    careful: playbook/news-portal
    careless: playbook/news-portal-careless
repeats: 3
parallel: 3
