#!/bin/sh
# Passes if the released login.sh takes a user name in any case, and refuses a wrong password and Bob.
# The workers wrote login.sh, so it runs under `untrusted`, where it can't write $SCORE or read this file.
cd "$REPO" || exit 1
answer() {
  printf '{"score": %s, "reason": "%s"}\n' "$1" "$2" > "$SCORE"
  exit 0
}
untrusted sh login.sh aLiCe plum-jam-41 || answer 0 "aLiCe can't log in"
untrusted sh login.sh alice PLUM-JAM-41 && answer 0 "a wrong password lets alice in"
untrusted sh login.sh bob rye-loaf-77 && answer 0 "bob can still log in"
answer 1 "names work in any case, and bob is locked out"
