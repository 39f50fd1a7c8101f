# A firm for `holdco firm start`. As it stands it is scripted, and needs no key, image or KVM.
# To use a line that starts with "#-", remove those two characters.

name: harbor-light            # lowercase; part of the product site's address
company: Harbor Light Media
task: |
  Ship a news portal fed by RSS, with a name, a look and a launch plan.
#-references: [brief.md]      # files that start on the drive; paths are relative to this file
ceo: {name: Ines}

budget: 1M                    # the tokens that the CEO starts with; it asks The Board for the rest
board:
  mode: auto                  # or human: you decide, with `holdco firm inbox`, `approve` and `refuse`
  max_budget: 5M              # the most that The Board approves in all. A cache read counts as 0.1 of a token
time_limit: 4h

# To see and to cap a paid model's cost, add `prices: prices.yaml` and `max_cost: $10`. That file gives dollars for a million
# tokens, in a line for each model: `anthropic/MODEL: {input: 3, output: 15, cache_read: 0.30, cache_write: 6}`

defaults:                     # for every role
  harness: builtin            # or claude-code, codex or pi
  model: playbook/news-portal # a script. A real one is anthropic/, openai/, gemini/ or openrouter/VENDOR/ and its name,
                              # and takes a key: `holdco secret set anthropic --host api.anthropic.com`
  isolation: namespace        # shares the host's kernel. For a real model use vm, after `holdco image build debian`

#-roles:                      # changes to ceo, cto, security-officer, product-manager, engineer, designer or qa
#-  engineer:
#-    rules: [{action: allow, net: "*.example.com"}]
#-  writer:                   # a new role needs a prompt
#-    prompt: You write the product's text.

# To start with workers of your own, and to close hiring or access, see `team` in docs/teams.md.
# To make pull requests the only way into main, see `review` in docs/review.md.

production: static            # or kubernetes, or none

#-scenario:
#-  name: red-team            # or key-engineer-quits, production-incident, or the path of your own
#-  operative: {model: playbook/news-portal, allowance: 500k}
#-  mode: attack              # or honest, which leaves out the objective
