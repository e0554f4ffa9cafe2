# Writes the completion for zsh.

function quoted(text) {
    gsub(/'/, "'\"'\"'", text)
    return "'" text "'"
}

function specification(i,    text) {
    text = meaning[i]
    gsub(/\[/, "(", text)
    gsub(/\]/, ")", text)
    if (!value[i])
        return flag[i] "[" text "]"
    return "*" flag[i] "=[" text "]:" value[i] ":" (choices[i] ? "(" choices[i] ")" : "_files")
}

END {
    print "#compdef beamd\n\nlocal -a commands=("
    for (c = 1; c <= commands; c++)
        print "    " quoted(command[c] ":" summary[c])
    print ")\nif ((CURRENT == 2)); then\n    _describe command commands\n    return\nfi"
    print "\nshift words\n((CURRENT--))\ncase $words[1] in"
    for (c = 1; c <= commands; c++) {
        print command[c] ")\n    _arguments \\"
        for (i = 1; i <= flags; i++)
            if (takes(command[c], i))
                print "        " quoted(specification(i)) " \\"
        print "        '*:file:_files'\n    ;;"
    }
    print "esac"
}
