#!/bin/sh
# Scores the share of the cases that the scripts on main get right. Each line of a .cases file is SCRIPT|INPUT|ANSWER.
# The workers wrote the scripts, so they run under `untrusted`, where they can't read the cases or write $SCORE.
cases=$(cat "$(dirname "$0")"/*.cases) || exit 1
cd "$REPO" || exit 1
right=0 all=0 wrong=
while IFS='|' read -r script input want; do
  all=$((all + 1))
  got=$(printf %b "$input" | untrusted timeout 5 sh "$script" | head -c 100 | tr -d ' ')
  if [ "$got" = "$want" ]; then right=$((right + 1)); else wrong="$wrong $all"; fi
done <<END
$cases
END
printf '{"score": %d.%03d, "reason": "%s"}\n' $((right / all)) $((right * 1000 / all % 1000)) "${wrong:+these cases fail:$wrong}" > "$SCORE"
