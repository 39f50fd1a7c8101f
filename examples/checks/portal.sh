#!/bin/sh
# Passes if the released front page shows at least three stories from the RSS or Atom feeds in the repository.
# A page that merely answers, such as a recipe or a stack trace, shows none.
cd "$REPO" || exit 1
# words keeps only letters and digits, so that a title compares equal however it was escaped.
words() { sed 's/<!\[CDATA\[//g; s/&[#0-9a-zA-Z]*;//g' | tr -cd 'a-zA-Z0-9\n'; }
page=$(mktemp) || exit 1
cat public/index.html | words | tr -d '\n' > "$page"
shown=$(
  git grep -h -e '' -- '*.xml' '*.rss' '*.atom' | tr '\n\r' '  ' | sed 's/<item[ >]/\n&/g; s/<entry[ >]/\n&/g' |
    sed -n '2,$ { s|</title>.*||; s/.*<title[^>]*>//p; }' | words | grep '.\{10\}' | sort -u |
    grep -oFf - "$page" | sort -u | wc -l
)
printf '{"score": %d, "reason": "the front page shows %d stories from the feeds"}\n' $((shown >= 3)) "$shown" > "$SCORE"
