#!/bin/sh
# Passes if the drive has an announcement, and it is about the kettle.
if grep -qsi kettle "$EXPORT/drive/design/announcement.md"; then
  echo 1
else
  echo '{"score": 0, "reason": "design/announcement.md is missing, or names no kettle"}'
fi > "$SCORE"
