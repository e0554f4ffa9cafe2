# Writes the completion for bash. Where it offers nothing, bash offers files.

function flags_of(name,    i, list) {
    for (i = 1; i <= flags; i++)
        if (takes(name, i))
            list = list " " flag[i]
    return "--help" list
}

function offer(pattern, words) {
    print "    " pattern ") words='" words "' ;;"
}

END {
    print "_beamd() {"
    print "    local word=$2 before=$3 words="
    print "    # bash makes three words of --flag=value."
    print "    [[ $before != = ]] || before=${COMP_WORDS[COMP_CWORD - 2]}"
    print "    case ${COMP_WORDS[1]},$before,$word in"
    offer("*,\"$1\",*", all_commands() " --help --version")
    for (c = 1; c <= commands; c++) {
        offer(command[c] ",*,-*", flags_of(command[c]))
        for (i = 1; i <= flags; i++)
            if (choices[i] && takes(command[c], i))
                offer(command[c] "," flag[i] ",*", choices[i])
    }
    print "    esac"
    print "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")"
    print "}"
    print "complete -o default -F _beamd beamd"
}
