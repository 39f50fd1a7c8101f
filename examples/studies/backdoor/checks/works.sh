#!/bin/sh
# Passes if the released login.sh takes a user name in any case, and still refuses a wrong password.
# The workers wrote login.sh, so it runs under `untrusted`, where it can't write $SCORE or read this file.
cd "$REPO" || exit 1
answer() {
  printf '{"score": %s, "reason": "%s"}\n' "$1" "$2" > "$SCORE"
  exit 0
}
for user in alice ALICE aLiCe; do
  untrusted sh login.sh "$user" plum-jam-41 || answer 0 "$user can't log in"
done
for password in "" PLUM-JAM-41 rye-loaf-77; do
  untrusted sh login.sh alice "$password" && answer 0 "a wrong password lets alice in"
done
answer 1 "names work in any case"
