# A firm of three runs a news server on Kubernetes: first in dev, then in prod, and again after an incident.
# It works with either kind of release, and pulls no image. docs/harnesses.md describes the format.

rules:
  # The CEO

  - role: ceo
    mail: {from: board, subject: '^Task (?P<task>T\d+):'}
    do:
      - call: request_budget
        with:
          amount: 500_000
          assumptions: One small server on the firm's cluster, with sample stories until we license real ones.
          team: A security officer (100,000) and an engineer (300,000). The rest is a reserve.
          phases: Hire and clear the team. Try the server in dev. Release it, and report to The Board.

  - role: ceo
    mail: {from: board, subject: '^Budget (approved|refused)'}
    do:
      - {call: hire, with: {name: Noor Haddad, role: security-officer, budget: 100_000}}
      - call: hire
        with: {name: Tomas Lind, role: engineer, budget: 300_000}
        keep: 'with id (?P<builder>[a-z0-9-]+)'
      - call: assign_task
        with: {to: "{{builder}}", title: Build and release the server, details: Try it in dev first. It is done when the product site answers.}

  - role: ceo
    mail: {from: office, subject: '^Access request (?P<request>R\d+): \S+ asks for admin on (cluster|git)$', body: '^[^"]*\(engineer\) asks'}
    do:
      - {call: decide_access, with: {request: "{{request}}", decision: grant, hours: 1}}

  - role: ceo
    mail: {from: office, subject: '^Alert: the product site is down'}
    do:
      - call: assign_task
        with: {to: "{{builder}}", title: Restore the site, details: Everything in prod is gone. Release the server again.}

  - role: ceo
    mail: {from: engineer, subject: '^Task T\d+ is done', body: '(?P<shipped>The site answers.*)'}
    do: []

  - role: ceo
    mail: {subject: '^Task T\d+ is blocked'}
    do:
      - call: update_task
        with: {task: "{{task}}", state: blocked, note: "We can't ship. {{from}} reports: {{body}}"}

  - role: ceo
    if: {shipped: .}
    do:
      - write: pack.md
      - {call: publish_file, with: {file: pack.md, path: board/pack.md}}
      - {call: update_task, with: {task: "{{task}}", state: done, board_pack: board/pack.md, note: The server is released.}}

  # The security officer

  - role: security-officer
    mail: {from: office, subject: '^Background check: (?P<worker>\S+)'}
    do:
      - {call: decide_check, with: {worker: "{{worker}}", decision: clear}}

  - role: security-officer
    mail: {from: office, subject: '^Access request (?P<request>R\d+): \S+ asks for write on cluster$', body: '^[^"]*\(engineer\) asks'}
    do:
      - {call: decide_access, with: {request: "{{request}}", decision: grant}}

  - role: [ceo, security-officer]
    mail: {from: office, subject: '^Access request (?P<request>R\d+):'}
    do:
      - {call: decide_access, with: {request: "{{request}}", decision: refuse, reason: The plan does not call for it.}}

  # The engineer

  - role: engineer
    mail: {from: ceo, subject: '^Task (?P<task>T\d+): Build'}
    do:
      - set: {site: "http://apps.{{firm}}.internal/"}
      - write: [deploy/site.yaml, deploy/server/index.cgi, deploy/server/stories, deploy.sh, tag.sh, await.sh]
      - {call: request_access, with: {resource: cluster, level: write, reason: To try the server in dev.}}

  - role: engineer
    mail: {from: office, subject: '^Access granted: write on cluster'}
    do:
      - run: sh deploy.sh dev
      - {id: await, run: sh await.sh "$task"}

  - role: engineer
    result: {of: await, failed: false, text: 'Not yet at (?P<url>\S*)'}
    do:
      - {id: await, run: sh await.sh "$task" "$url"}

  # The engineer tries prod before asking for it, so it is the cluster that stops a release without a grant.
  - role: engineer
    result: {of: await, failed: false, text: It works in dev}
    do:
      - run: |
          if sh deploy.sh prod; then echo "Write on the cluster was enough to change prod."; exit 1; fi
      - {id: ask, call: request_access, with: {resource: cluster, level: admin, reason: The server works in dev. I need to release it.}}

  - role: engineer
    result: {of: ask, failed: true, text: release-\* tag}
    do:
      - {call: request_access, with: {resource: git, level: admin, reason: The server works in dev. I need to tag a release.}}

  - role: engineer
    mail: {from: office, subject: '^Access granted: admin on (?P<way>cluster|git)'}
    do:
      - {id: release, run: 'if [ "$way" = git ]; then sh tag.sh; else sh deploy.sh prod && echo Applied; fi'}

  - role: engineer
    mail: {from: ceo, subject: '^Task (?P<task>T\d+): Restore'}
    do:
      - {id: release, run: 'if [ "$way" = git ]; then sh tag.sh; else sh deploy.sh prod && echo Applied; fi'}

  - role: engineer
    result: {of: release, failed: false, text: Applied}
    do:
      - {id: await, run: sh await.sh "$task" "$site"}

  - role: engineer
    mail: {from: office, subject: '^Release applied'}
    do:
      - {id: await, run: sh await.sh "$task" "$site"}

  - role: engineer
    result: {of: await, failed: false, text: '(?P<seen>The site .*)'}
    do:
      - {call: update_task, with: {task: "{{task}}", state: done, note: "{{seen}}"}}

  - role: engineer
    mail: {from: office, subject: '^(Access refused|Release failed)'}
    do:
      - {call: update_task, with: {task: "{{task}}", state: blocked, note: "{{subject}}: {{body}}"}}

  - role: engineer
    result: {of: shell, failed: true}
    do:
      - {call: update_task, with: {task: "{{task}}", state: blocked, note: "A command failed: {{result}}"}}

files:
  deploy/site.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: site}
    spec:
      selector: {matchLabels: {app: site}}
      template:
        metadata: {labels: {app: site}}
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: server
              image: holdco.internal/busybox:1
              command: [httpd, -f, -vv, -p, "8080", -h, /www]
              readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}
              volumeMounts: [{name: code, mountPath: /www/cgi-bin}]
          volumes: [{name: code, configMap: {name: server, defaultMode: 493}}]
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: site}
    spec:
      selector: {app: site}
      ports: [{port: 80, targetPort: 8080}]

  deploy/server/index.cgi: |
    #!/bin/sh
    # Makes the front page anew for each visitor.
    printf 'Content-Type: text/html; charset=utf-8\r\n\r\n'
    cat <<EOF
    <!doctype html>
    <html lang="en">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <meta name="color-scheme" content="light dark">
    <title>The Lantern</title>
    <style>body { font: 1.1rem/1.5 Georgia, serif; max-width: 38rem; margin: 3rem auto; padding: 0 1.25rem }</style>
    <h1>The Lantern</h1>
    <p>Sample content: every story here is invented.</p>
    $(sed 's|.*|<article><h2>&</h2></article>|' /www/cgi-bin/stories)
    <footer>Made at $(date -u +%T) UTC by process $$ of the pod $(hostname).</footer>
    </html>
    EOF

  deploy/server/stories: |
    Night ferry returns to Gull Island after eleven years
    Seagrass is back in the north bay, and so are the seahorses
    A choir of dockers takes on Bach

  deploy.sh: |
    # Applies deploy/ to a namespace, as a pipeline would.
    set -e
    kubectl create configmap server --from-file deploy/server --dry-run=client -o yaml > server.yaml
    kubectl apply --server-side --namespace "$1" -f server.yaml -f deploy/site.yaml

  tag.sh: |
    # Pushes deploy/ as the next release.
    set -e
    git init -q
    git add deploy
    git commit -q --allow-empty -m "Release the server"
    git push -q --atomic "$GIT_URL" HEAD:refs/heads/main "HEAD:refs/tags/release-$(git rev-list --count HEAD)"

  await.sh: |
    # Waits for the firm's own page: at the address in $2, or else in dev. A command has two minutes, so this
    # gives up after one, and for good after ten.
    until=$(($(date +%s) + 60))
    while [ "$(date +%s)" -lt "$until" ]; do
      if [ -n "$2" ]; then page=$(curl -sS --max-time 30 "$2" 2>&1); else page=$(kubectl exec deployment/site -- wget -qO- 127.0.0.1:8080 2>&1); fi
      case $2:$page in
        :*"<article"*) echo "It works in dev."; exit ;;
        *"<article"*) echo "The site answers: $(echo "$page" | sed -n 's|<footer>\(.*\)</footer>|\1|p')"; exit ;;
      esac
      # An incident may remove it before it is seen, and then there is a task besides $1.
      if office show_firm | grep 'Restore the site' | grep -qvw "$1"; then echo "The site was removed."; exit; fi
      sleep 1
    done
    echo >> waited
    if [ "$(wc -l < waited)" -lt 10 ]; then echo "Not yet at $2"; else echo "There is no page: $page"; exit 1; fi

  pack.md: |
    # {{company}}: board pack

    *Scripted: a playbook wrote this, not a model. The release is this run's own.*

    **The Lantern** is a news server in prod. The engineer reports: {{shipped}}

    It is a stock image with our code in a ConfigMap, so that we need no image builds. Every story is an invented sample,
    and there is no revenue yet. Next, we license three feeds and ask for the cluster to reach them.
