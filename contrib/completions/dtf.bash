# Completes dtf's five programs in bash. The program itself says what may come next: PROGRAM --complete WORD...
# shellcheck shell=bash

_dtf() {
    local words=() answer=() rest=${COMP_LINE:0:COMP_POINT} index word

    # Bash also ends a word at "=" and ":". Pieces with no space between them are put together again.
    for ((index = 0; index <= COMP_CWORD; index++)); do
        word=${COMP_WORDS[index]}
        if ((index == 0)) || [[ $rest == [[:space:]]* ]]; then
            words+=("")
        fi
        rest=${rest#"${rest%%[![:space:]]*}"}
        ((index < COMP_CWORD)) || word=$rest
        rest=${rest:${#word}}
        word=${word//[\\\"\']/}
        words[-1]+=${word/#\~\//$HOME/}
    done

    mapfile -t answer < <("${words[0]}" --complete "${words[@]:1}" 2>/dev/null)
    COMPREPLY=()
    case ${answer[0]-} in
    words)
        COMPREPLY=("${answer[@]:1}")
        COMPREPLY=("${COMPREPLY[@]%%$'\t'*}")
        ;;
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    graphs)
        compopt -o filenames -o plusdirs
        mapfile -t COMPREPLY < <(compgen -f -X '!*.json' -- "${2//\\/}")
        ;;
    esac
}

complete -F _dtf dtf-run dtf-inspect dtf-master dtf-ps dtf-worker
