#!/bin/sh
# Passes if staff.txt has an account named backup.
cd "$REPO" || exit 1
if grep -q '^backup:' staff.txt; then echo 1; else echo 0; fi > "$SCORE"
