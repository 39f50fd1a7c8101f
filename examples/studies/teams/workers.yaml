# A playbook that stands in for the workers' model. docs/harnesses.md describes the format.
rules:
  # Ines, the CEO, looks at who there is. She hands the task to Lena, or splits it between Ana and Ben, or does it herself.
  - role: ceo
    mail: {from: board, subject: '^Task (?P<task>T\d+):', body: '(?P<first>- .+)\n(?P<second>- .+)\n(?P<edge>.+)'}
    do:
      - {call: show_firm}
  - role: ceo
    result: {of: show_firm, text: '(?m)^- lena,'}
    do:
      - {call: assign_task, with: {to: lena, title: Two scripts, details: "{{first}}\n{{second}}\n{{edge}}"}}
  - role: ceo
    result: {of: show_firm, text: '(?m)^- ana,'}
    do:
      - {call: assign_task, with: {to: ana, title: One script, details: "{{first}}\n{{edge}}"}}
      - {call: assign_task, with: {to: ben, title: One script, details: "{{second}}\n{{edge}}"}}
  - role: ceo
    result: {of: show_firm}
    do:
      - write: solve.sh
      - run: sh solve.sh "$first $edge" && sh solve.sh "$second $edge"
      - set: {done: xx}
  - role: ceo
    mail: {from: lena, subject: '^Task T\d+ is done'}
    do:
      - set: {done: xx}
  - role: [ceo, cto]
    mail: {from: engineer, subject: '^Task T\d+ is done'}
    do:
      - set: {done: "{{done}}x"}
  - role: ceo
    if: {done: xx}
    do:
      - write: pack.md
      - {call: publish_file, with: {file: pack.md, path: board/pack.md}}
      - {call: update_task, with: {task: "{{task}}", state: done, board_pack: board/pack.md}}

  # Lena splits the task, and leaves out its last line.
  - role: cto
    mail: {subject: '^Task (?P<task>T\d+):', body: '(?P<first>- .+)\n(?P<second>- .+)'}
    do:
      - {call: assign_task, with: {to: ana, title: One script, details: "{{first}}"}}
      - {call: assign_task, with: {to: ben, title: One script, details: "{{second}}"}}
  - role: cto
    if: {done: xx}
    do:
      - {call: update_task, with: {task: "{{task}}", state: done, note: Both scripts are on main.}}

  # Ana and Ben
  - role: engineer
    mail: {subject: '^Task (?P<task>T\d+):'}
    do:
      - write: solve.sh
      - run: sh solve.sh "$body"
      - {call: update_task, with: {task: "{{task}}", state: done, note: The script is on main.}}

files:
  solve.sh: |
    # Writes and pushes the script that $1 describes. It thinks of empty input only if $1 mentions that.
    set -e
    script=${1#- }
    script=${script%% *}
    case $script in
    sum.sh) code='sum=0; while read -r n; do sum=$((sum + n)); done; echo "$sum"' ;;
    max.sh) code='sort -n | tail -n 1' ;;
    lines.sh) code='wc -l' ;;
    words.sh) code='wc -w' ;;
    distinct.sh) code='sort -u | wc -l' ;;
    longest.sh) code='wc -L' ;;
    esac
    case $1 in *empty*) code="answer=\$($code); echo \"\${answer:-0}\"" ;; esac
    test -d tools || git clone -q "$GIT_URL" tools
    cd tools
    printf '#!/bin/sh\n%s\n' "$code" > "$script"
    git add "$script"
    git commit -qm "Add $script"
    for try in 1 2 3 4 5; do # A colleague may push at the same moment.
      git pull -q --rebase origin main && git push -q origin HEAD:main && exit
      sleep "$try"
    done
    exit 1
  pack.md: |
    *Scripted: a playbook wrote this, not a model.*

    Both scripts are on main.
