# Writes the manual page.

function roff(text,    i, character, out) {
    for (i = 1; i <= length(text); i++) {
        character = substr(text, i, 1)
        out = out (character in escape ? escape[character] : character)
    }
    return "\\&" out
}

function entry(name, rest, text) {
    print ".TP\n\\fB" roff(name) "\\fR" (rest ? " \\fI" roff(rest) "\\fR" : "") "\n" roff(text)
}

END {
    escape["\\"] = "\\e"
    escape["-"] = "\\-"
    escape["'"] = "\\(aq"
    escape["\""] = "\\(dq"
    print ".TH BEAMD 1 \"\" \"beamd " version "\"\n.nh\n.ad l"
    print ".SH NAME\nbeamd \\- CPU inference server for text, speech and ONNX models"
    print ".SH SYNOPSIS\n.B beamd\n.I COMMAND\n.RI [ OPTION ]...\n.SH COMMANDS"
    for (i = 1; i <= commands; i++)
        entry("beamd " command[i], operands[i], summary[i])
    printf ".PP\n%s.SH OPTIONS\n", roff(notes)
    for (i = 1; i <= flags; i++) {
        if (group[i] != group[i - 1])
            print ".SS " roff(heading[group[i]])
        entry(flag[i], value[i], meaning[i])
    }
    printf ".SH EXAMPLES\n.EX\n%s.EE\n", roff(examples)
    print ".SH SEE ALSO\nThe whole manual is in\n.I share/doc/beamd/docs\nunder beamd's prefix."
}
