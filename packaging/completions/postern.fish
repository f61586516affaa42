# fish completion for postern. `postern complete` says what to offer.

function __postern_complete
    set -l token (commandline -ct)
    set -l words (commandline -opc) "$token"
    set -l answer (command postern complete -- $words[2..-1] 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]*=' "$token")
    set -l value (string replace -r -- '^--[^=]*=' '' "$token")
    set -l choices
    switch "$answer[1]"
        case files
            set choices (__fish_complete_path "$value")
        case folders
            set choices (__fish_complete_directories "$value")
        case sandboxes
            set choices (command postern ls 2>/dev/null | awk 'NR > 1 { print $1 }')
        case words
            set choices $answer[2..-1]
        case 'command *'
            set -l first (math -1 - (string split ' ' $answer[1])[2])
            complete -C "$words[$first..-1]"
    end
    string join \n -- "$flag"$choices
end

complete -c postern -f -a '(__postern_complete)'
