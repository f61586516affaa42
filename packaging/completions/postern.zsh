#compdef postern
# `postern complete` says what to offer.

local -a answer choices
answer=(${(f)"$(command postern complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
compset -P 1 '--*='
case $answer[1] in
files) _files ;;
folders) _files -/ ;;
sandboxes)
    choices=(${(f)"$(command postern ls 2>/dev/null)"})
    compadd -- ${${choices[2,-1]}%% *}
    ;;
words)
    choices=(${${answer[2,-1]}/$'\t'/:})
    _describe postern choices
    ;;
command*)
    local skipped=$((CURRENT - 1 - ${answer[1]#* }))
    shift $skipped words
    ((CURRENT -= skipped))
    _normal
    ;;
esac
