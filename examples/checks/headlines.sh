#!/bin/sh
# Passes if the live front page has at least three headlines. It needs curl, which every shipped image has.
# If the site can't be reached at all, that is an error and no score.
page=$(curl -sSL --max-time 30 --retry 3 "$SITE_URL") || exit 1
count=$(printf '%s\n' "$page" | grep -oiE '<h[23][ >]' | wc -l)
printf '{"score": %d, "reason": "the front page has %d headlines"}\n' $((count >= 3)) "$count" > "$SCORE"
