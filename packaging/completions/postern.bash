# bash completion for postern. `postern complete` says what to offer.

_postern() {
    local cur prev words cword split reply
    _init_completion -s -n : || return
    mapfile -t reply < <(command postern complete -- "${words[@]:1:cword}" 2>/dev/null)
    case ${reply[0]-} in
    files) _filedir ;;
    folders) _filedir -d ;;
    sandboxes)
        mapfile -t COMPREPLY < <(
            compgen -W "$(command postern ls 2>/dev/null | awk 'NR > 1 { print $1 }')" -- "$cur")
        ;;
    words)
        reply=("${reply[@]:1}")
        mapfile -t COMPREPLY < <(compgen -W "${reply[*]%%$'\t'*}" -- "$cur")
        ;;
    command*)
        # COMP_WORDS, unlike words, is also split at = and :.
        local offset skipped=${words[*]:0:cword-${reply[0]#* }} seen=
        for ((offset = 0; offset < COMP_CWORD; offset++)); do
            [[ ${seen// /} == "${skipped// /}" ]] && break
            seen+=${COMP_WORDS[offset]}
        done
        _command_offset "$offset"
        ;;
    esac
} && complete -F _postern postern
