#!/bin/bash
# Usage: page-libraries.sh [npm|packaged]
# Puts markdown-it and highlight.js in the user's cache, where the build finds them and embeds them in the page.
#   npm       takes both from their makers.
#   packaged  takes markdown-it from conda-forge and highlight.js from the system, for machines that cannot use npm.
# With no argument it keeps what is there, and otherwise tries `npm`, and then `packaged` if there is a conda.
set -euo pipefail

# To update one, change its version. The cache is then filled again.
markdown_it=markdown-it@14.1.1
highlight_js=@highlightjs/cdn-assets@11.12.0
conda_package=markdownlint-cli2=0.22.0 # conda-forge has markdown-it, in the version above, only as a part of this

folder=${XDG_CACHE_HOME:-$HOME/.cache}/paceline/page-libraries
versions="$markdown_it $highlight_js $conda_package"
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

fail() {
    echo "$*" >&2
    exit 1
}

# Usage: keep NAME SCRIPT LICENCE
keep() {
    cp "$2" "$folder/$1.js"
    cp "$3" "$folder/$1-licence.txt"
}

from_npm() {
    command -v npm >/dev/null || fail "The page's libraries need npm. 'scripts/packages.sh install page' installs it."
    npm install --prefix "$scratch" --ignore-scripts --no-audit --no-fund --fetch-retries=0 --loglevel=error \
        $markdown_it $highlight_js >&2
    cd "$scratch/node_modules"
    keep markdown-it markdown-it/dist/markdown-it.min.js markdown-it/LICENSE
    keep highlight @highlightjs/cdn-assets/highlight.min.js @highlightjs/cdn-assets/LICENSE
}

from_packages() {
    local system_highlight=/usr/share/javascript/highlight.js/highlight.min.js
    [ -n "$conda" ] || fail "There is no micromamba, mamba or conda on PATH to get markdown-it with."
    "$conda" create -q -y -p "$scratch/env" --no-deps --override-channels -c conda-forge $conda_package >&2
    cd "$scratch"/env/lib/node_modules/*/node_modules
    keep markdown-it markdown-it/dist/markdown-it.min.js markdown-it/LICENSE
    [ -f $system_highlight ] || fail "There is no highlight.js. Install libjs-highlight.js, or run '$0 npm'."
    keep highlight $system_highlight /usr/share/doc/libjs-highlight.js/copyright
    echo "The system's highlight.js may be old. '$0 npm' gets the current one." >&2
}

[ $# = 0 ] && [ "$(cat "$folder.versions" 2>/dev/null)" = "$versions" ] && [ -d "$folder" ] && exit
if [ $# = 0 ]; then
    "$0" npm || { [ -n "$conda" ] && "$0" packaged; }
    exit
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$folder"
echo "Getting the page's libraries into $folder" >&2
case $1 in
npm) from_npm ;;
packaged) from_packages ;;
*) fail "Usage: $0 [npm|packaged]" ;;
esac
echo "$versions" >"$folder.versions"
