# Sourced by each check, which runs from the top folder.
set -euo pipefail

scratch=$(mktemp -d)
undo=("rm -rf --one-file-system $scratch")
trap 'for step in "${undo[@]}"; do eval "$step" >/dev/null 2>&1 || true; done' EXIT

# Commands run at exit, the latest first.
at_exit() { undo=("$1" "${undo[@]}"); }

# Ends the last background job at exit, if it still runs, and waits for it.
end_at_exit() { at_exit "jobs -pr | grep -qx $! && kill $! && wait $!"; }

# expect WHAT EXPECTED ACTUAL
expect() {
    if [ "$2" != "$3" ]; then
        echo "FAILED: $1: expected '$2', not '$3'" >&2
        exit 1
    fi
    echo "ok: $1"
}

# Gives a command a minute to succeed.
await() {
    for _ in {1..120}; do
        "$@" >/dev/null 2>&1 && return
        sleep 0.5
    done
    "$@"
}

# The CMU Pronouncing Dictionary's entry, and the example in T5's own documentation.
word=house phonemes='HH AW1 S'
english='translate English to German: The house is wonderful.' german='Das Haus ist wunderbar.'

# One of Asterisk's prompts, and its transcript.
speech=/usr/share/asterisk/sounds/en/conf-onlyperson.g722
spoken='You are currently the only person in this conference.'

# pronounce HOST:PORT [WRAPPER...]
pronounce() {
    "${@:2}" curl -sS --noproxy '*' "http://$1/v2/models/pronounce/generate" \
        -d "{\"text_input\": \"$word\"}" | jq -r .text_output
}
