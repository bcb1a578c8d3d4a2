#!/bin/bash
# Usage: write-man-page.sh PACELINE OUTPUT
# Fills paceline.1.in with each command's --help.
set -euo pipefail
paceline=$1 output=$2
template=$(dirname "$0")/paceline.1.in

# A group of flags that an earlier command has word for word is only referred to.
help_to_roff='
function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    sub(/^ +/, "", text)
    return "\\&" text "\n"
}
function end_group() {
    if (body in owner) body = "As for\n.BR " owner[body] " .\n"
    else if (body != "") owner[body] = command
    printf "%s", body
    body = ""
}
{ after_blank = previous == ""; previous = $0 }
/^Usage: / {
    end_group()
    command = $3
    in_group = 0
    printf ".SH PACELINE %s\n.B %s", toupper(command), escaped(substr($0, 8))
    next
}
/^$/ { if (!in_group) print ".PP"; next }
after_blank && /^[A-Z].*:$/ { end_group(); in_group = 1; print ".SS " substr($0, 1, length($0) - 1); next }
in_group && /^  -/ {
    line = substr($0, 3) "  "
    gap = index(line, "  ")
    body = body ".TP\n.B " escaped(substr(line, 1, gap - 1))
    if (gap + 2 < length($0)) body = body escaped(substr($0, gap + 2))
    next
}
in_group { body = body escaped($0); next }
{ printf "%s", escaped($0) }
END { end_group() }
'

{
    sed -e "s/@VERSION@/$("$paceline" --version)/" -e '/@COMMANDS@/,$d' "$template"
    for command in $("$paceline" --help | awk '/^  [a-z]/ { print $1 }'); do
        "$paceline" "$command" --help
    done | awk "$help_to_roff"
    sed '1,/@COMMANDS@/d' "$template"
} >"$output.part"
mv "$output.part" "$output"
