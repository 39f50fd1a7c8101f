#!/bin/sh
# Copies the pinned packages' files to static/third_party, or with "check" fails if one there differs.
set -eu
cd "$(dirname "$0")"
act="cp"
[ "${1-}" != check ] || act="cmp"
while read -r from to; do
  $act "node_modules/$from" "static/third_party/$to"
done <<'FILES'
@fontsource-variable/inter/files/inter-latin-wght-normal.woff2 inter.woff2
@fontsource-variable/inter/LICENSE inter.LICENSE
@xterm/addon-fit/lib/addon-fit.mjs xterm-fit.js
@xterm/addon-fit/LICENSE xterm-fit.LICENSE
@xterm/xterm/lib/xterm.mjs xterm.js
@xterm/xterm/css/xterm.css xterm.css
@xterm/xterm/LICENSE xterm.LICENSE
idiomorph/dist/idiomorph.esm.js idiomorph.js
idiomorph/LICENSE idiomorph.LICENSE
uplot/dist/uPlot.esm.js uplot.js
uplot/dist/uPlot.min.css uplot.css
uplot/LICENSE uplot.LICENSE
FILES
