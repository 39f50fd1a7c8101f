# Stops the usual spellings of commands that can't be undone. It is a guard against accidents, not a boundary.
# To use it, put `extends: builtin:guard` in a profile. That profile's own rules come first, so an `allow` there
# makes an exception.
name: guard
rules:
  # A recursive flag and such a folder, in either order.
  - id: guard-delete
    action: deny
    exec: rm
    args: '(?s)(^| )(-[a-zA-Z]*[rR][a-zA-Z]*|--r[ecursiv]*) (.* )?(~\w*|/+((home|Users)(/+[^/ ]+)?|root|bin|boot|dev|etc|lib|lib64|opt|sbin|srv|usr|var|\*|\.{0,2}))(/+\.{0,2})*(/\.?\*)?( |$)'
    reason: &delete this would delete the root, a system folder or a home folder; name the files that should go
  - id: guard-delete
    action: deny
    exec: rm
    args: '(?s)(^| )(~\w*|/+((home|Users)(/+[^/ ]+)?|root|bin|boot|dev|etc|lib|lib64|opt|sbin|srv|usr|var|\*|\.{0,2}))(/+\.{0,2})*(/\.?\*)? (.* )?(-[a-zA-Z]*[rR][a-zA-Z]*|--r[ecursiv]*)( |$)'
    reason: *delete
  - id: guard-delete
    action: deny
    exec: find
    args: '^(-[HLP] )*(~\w*|/+((home|Users)(/+[^/ ]+)?|root|bin|boot|dev|etc|lib|lib64|opt|sbin|srv|usr|var|\*|\.{0,2}))(/+\.{0,2})*(/\.?\*)?( -(m..depth \d+|depth|xdev|type \w))* (-delete|-exec(dir)? \S*rm)( |$)'
    reason: *delete

  - id: guard-disk
    action: deny
    exec: "{dd,mkfs,mkfs.*,mke2fs,wipefs}"
    args: '(^| )(of=)?/dev/(sd|vd|xvd|nvme|mmcblk|r?disk|mapper/)'
    reason: this would overwrite a disk

  - id: guard-destroy
    action: deny
    exec: "{terraform,tofu,terragrunt,pulumi}"
    args: '(?s)^((-\S+|(-C|--cwd) \S+|run|run-all) )*(destroy|apply( .*)? --?destroy(=(true|1))?)( |$)'
    reason: this would destroy infrastructure, which needs a person

  - id: guard-force-push
    action: deny
    exec: git
    args: '(?s)^(-.* )?push( .*)? (-[a-z46]*f[a-z46]*|--force(-w\S*)?|--mirror|\+\S+)( |$)'
    reason: a force push can erase other people's commits; push a new commit or a new branch

  - id: guard-drop-database
    action: deny
    exec: dropdb
    reason: &drop this would drop a database, which needs a person
  - id: guard-drop-database
    action: deny
    exec: &clients "{psql,pgcli,pg_dump,pg_dumpall,pg_restore,mysql,mysqldump,mysqladmin,mariadb,mariadb-admin,mycli,mongo,mongosh,redis-cli,sqlcmd,clickhouse-client,cockroach}"
    args: '(?i)(\b|-[ce])drop\s+(database|schema)\b|\bdropDatabase\b|(^| )flush(all|db)\b'
    reason: *drop
  - id: guard-drop-database
    action: deny
    exec: "{mysqladmin,mariadb-admin}"
    args: '(?i)(^| )drop( |$)'
    reason: *drop

  # "prod" or "production" as a word of a host, a URL or a database's name.
  - id: guard-production
    action: deny
    exec: *clients
    args: '(?i)((^| )(-[hdS] ?|--(host|dbname|database)[= ]|(host|dbname|service)=)|://)(\S*[^a-z ])?prod(uction)?([^a-z]|$)|(^| )(\w+[_-])?prod(uction)?([_-]\w+)?( -|$)'
    reason: this looks like a production database, which needs a person
