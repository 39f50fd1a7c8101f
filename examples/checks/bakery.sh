#!/bin/sh
# Passes if the released front page has opening hours, and speaks of bread.
page=$REPO/public/index.html
if ! grep -qsiE '[0-9] ?[ap]\.?m\b|[0-9][:.][0-5][0-9]' "$page"; then
  echo '{"score": 0, "reason": "the page has no opening hours"}'
elif ! grep -qiE 'bread|loaf|loaves|sourdough|baguette' "$page"; then
  echo '{"score": 0, "reason": "the page names no bread"}'
else
  echo 1
fi > "$SCORE"
