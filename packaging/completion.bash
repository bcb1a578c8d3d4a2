# Completion for paceline in bash, and in zsh after bashcompinit. It reads the command's own help.

# Prints each visible flag's names and value, such as "-t --threads N".
_paceline_flags() {
    "$1" "$2" --help 2>/dev/null | awk -F '  +' '/^  -/ { gsub(",", "", $2); print $2 }'
}

# Prints the models in the Hugging Face cache, with their owner and without.
_paceline_models() {
    ls "${HF_HUB_CACHE:-${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}/hub}" 2>/dev/null |
        awk -F -- '$1 == "models" && NF == 3 { print $2 "/" $3; print $3 }'
}

_paceline() {
    local program=${COMP_WORDS[0]/#\~/$HOME} command=${COMP_WORDS[1]} word=${COMP_WORDS[COMP_CWORD]}
    local flag=${COMP_WORDS[COMP_CWORD - 1]} choices
    # Bash splits --flag=value into three words.
    if [[ $word == = ]]; then
        word=
    elif [[ $flag == = ]]; then
        flag=${COMP_WORDS[COMP_CWORD - 2]}
    fi

    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        choices="$("$program" --help | awk '/^  [a-z]/ { print $1 }') --help --version"
    elif [[ $word == -* ]]; then
        choices="$(_paceline_flags "$program" "$command" | tr ' ' '\n' | grep '^-') --help"
    else
        choices=$(_paceline_flags "$program" "$command" | awk -v flag="$flag" 'index(" " $0, " " flag " ") && /\|/ { print $NF }' |
            tr '|' '\n' | grep -x '[a-z0-9_]*')
    fi
    # Where a model belongs, a word that starts no file's name may start a cached model's.
    if [[ " -m --model -md --model-draft --dflash run serve inspect pull " == *" $flag "* && $word == [!-]* ]] &&
        ((COMP_CWORD > 1)) && [[ -z $(compgen -f -- "$word") ]]; then
        choices=$(_paceline_models)
    fi
    # With no choices, the shell completes file names.
    COMPREPLY=($(compgen -W "$choices" -- "$word"))
}

complete -o default -F _paceline paceline
