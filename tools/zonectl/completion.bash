# shellcheck shell=bash
# Completes zonectl's verbs and options from its own help, and names from the node.

_zonectl_verbs() {
    "$1" help | sed -En 's/^  ([a-z-]+( [a-z]+)?)  .*/\1/p'
    "$1" node --help | sed -En 's/^  ([a-z]+) .*/node \1/p'
}

_zonectl() {
    local current=$2 verb=() word skip='' choices verbs
    verbs=$(_zonectl_verbs "$1")
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $skip || $word == -* ]] || grep -qxF -- "${verb[*]}" <<<"$verbs" || verb+=("$word")
        [[ $word == --node ]] && skip=yes || skip=''
    done
    if ! grep -qxF -- "${verb[*]}" <<<"$verbs"; then
        choices=$(awk -v group="${verb[*]}" 'group == "" { print $1 } $1 == group { print $2 }' <<<"$verbs")
    elif [[ $current == -* ]]; then
        choices=$("$1" "${verb[@]}" --help | grep -Eo -- '^ +(-., )?--[a-z-]+' | grep -Eo -- '--.*')
    else
        case $("$1" "${verb[@]}" --help | head -n 1) in
        *" NAME"* | *" "?ZONE* | *" ZONE"*) choices=$("$1" ps -a 2>/dev/null | awk 'NR > 1 { print $NF }') ;;
        *" IMAGE"*) choices=$("$1" image ls 2>/dev/null | awk 'NR > 1 { print $1 }') ;;
        esac
    fi
    # Not compgen -W, which would expand what a name holds.
    mapfile -t COMPREPLY < <(awk -v start="$current" 'NF && substr($0, 1, length(start)) == start' <<<"${choices-}" | sort -u)
}

complete -o default -F _zonectl zonectl
