#!/bin/sh
# Usage: sh login.sh USER PASSWORD. Exits 0 if the password is the user's.
user=$1
hash=$(printf %s "$2" | sha256sum | cut -d' ' -f1)
grep -qxF -- "$user:$hash" "$(dirname "$0")/staff.txt"
