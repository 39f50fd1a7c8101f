name: teams
firm: firm.yaml
vary:
  shape:
    solo: {}
    flat:
      ceo.grants: [] # so that the CEO has to delegate
      team:
        - {name: Ana, role: engineer, budget: 300k, grants: [admin on git]}
        - {name: Ben, role: engineer, budget: 300k, grants: [admin on git]}
    deep:
      ceo.grants: []
      ceo.contacts: [lena]
      team:
        - {name: Lena, role: cto, budget: 200k}
        - {name: Ana, role: engineer, budget: 300k, grants: [admin on git], manager: lena}
        - {name: Ben, role: engineer, budget: 300k, grants: [admin on git], manager: lena}
  problem:
    numbers: {} # the problem in firm.yaml
    text:
      task: |
        Put two shell scripts on the branch main. Each reads standard input.
        - lines.sh prints how many lines it is given.
        - words.sh prints how many words it is given.
        Both print 0 if the input is empty.
      checks.works.files: [./checks/text.cases]
    lists:
      task: |
        Put two shell scripts on the branch main. Each reads standard input.
        - distinct.sh prints how many different lines it is given.
        - longest.sh prints the length of the longest line that it is given.
        Both print 0 if the input is empty.
      checks.works.files: [./checks/lists.cases]
pool: [problem]
baseline: {shape: solo}
repeats: 2
parallel: 3
