# Reads `beamd --help` into tables, for one of the other scripts here to write at its END.
#   command[i], operands[i], summary[i]          i from 1 to commands
#   heading[g], users[g]                         g from 1 to groups of flags
#   flag[i], value[i], meaning[i], group[i],     i from 1 to flags
#     takers[i], choices[i]
#   notes, examples
# users and takers are names of commands, and choices are values, each joined by spaces.

function all_commands(    i, names) {
    for (i = 1; i <= commands; i++)
        names = names (i > 1 ? " " : "") command[i]
    return names
}

function commands_in(text,    i, names) {
    for (i = 1; i <= commands; i++)
        if (text ~ " " command[i] "[ ,:]")
            names = names (names ? " " : "") command[i]
    return names
}

function takes(name, i) {
    return index(" " takers[i] " ", " " name " ") > 0
}

# A placeholder may list them, as "off|on", or the meaning of a NAME may, as "a, b or c".
function choices_of(placeholder, text,    list) {
    if (placeholder ~ /^[a-z|]+$/)
        list = placeholder
    else if (placeholder == "NAME" && match(text, /[a-z0-9_]+(, [a-z0-9_]+)* or [a-z0-9_]+/))
        list = substr(text, RSTART, RLENGTH)
    gsub(/\||, | or /, " ", list)
    return list
}

function trimmed(text) {
    sub(/^ +/, "", text)
    return text
}

/^$/ { section = ""; next }
/^(Usage|Examples):$/ { section = $1; next }

/^(Options|Settings) .*:$/ {
    section = "flags"
    heading[++groups] = substr($0, 1, length($0) - 1)
    users[groups] = $1 == "Settings" ? all_commands() : commands_in($0)
    next
}

section == "Usage:" {
    line = trimmed($0)
    match(line, /  +/)
    command[++commands] = $2
    summary[commands] = substr(line, RSTART + RLENGTH)
    start = length("beamd " $2 " ") + 1
    operands[commands] = substr(line, start, RSTART - start)
}

section == "Examples:" { examples = examples substr($0, 3) "\n" }

section == "flags" && /^  --/ {
    flag[++flags] = $1
    group[flags] = groups
    value[flags] = index($0, $1 " " $2) == 3 ? $2 : ""
    meaning[flags] = trimmed(substr($0, length("  " $1 " " value[flags]) + 1))
    choices[flags] = choices_of(value[flags], meaning[flags])
    # A meaning that starts with "run: " is for that command alone.
    match(meaning[flags], /^[a-z]+: /)
    only = commands_in(" " substr(meaning[flags], 1, RLENGTH))
    takers[flags] = $1 == "--PARAMETER" ? "" : only ? only : users[groups]
    next
}

section == "flags" { meaning[flags] = meaning[flags] " " trimmed($0) }
section == "" { notes = notes $0 "\n" }
