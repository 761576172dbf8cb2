# bash reads this file through $BASH_ENV. Its DEBUG trap runs before each simple command, and restores $PYTHONPATH.
#
# In `PYTHONPATH=src .venv/bin/pytest`, bash assigns the variable only after the trap. So for that one command, the
# trap defines a function with the program's name. The function sees the assigned value, and starts the program through
# lanes-exec, which restores the entries.

lanes_functions=

# Remove the functions of the previous command, and define those that the next one needs. $1 is the script's own $1.
lanes_before_command() {
    local IFS=$' \t\n' lanes_word lanes_words
    # shellcheck disable=SC2086 # The names hold no spaces and no wildcards.
    [ -z "$lanes_functions" ] || unset -f $lanes_functions
    lanes_functions=
    lanes_restore_pythonpath
    [[ $BASH_COMMAND == *PYTHONPATH=* ]] || return 0
    # Every word that names a program gets a function, because only bash knows which word is the command.
    read -r -d '' -a lanes_words <<<"${BASH_COMMAND//[\"\']/}" || :
    for lanes_word in "${lanes_words[@]}"; do
        lanes_wrap_program "$lanes_word" "$1"
    done
}

# Define the function for the word $1, if it names a program. $2 is the script's own $1, for a word such as "$@".
lanes_wrap_program() {
    local lanes_name=${1//\[[@*0]\]/}  # Without its subscript, an array stands for its first element.
    shift
    # With only these characters, `eval` can expand a variable or a tilde, but cannot run anything.
    [[ $lanes_name != *[!A-Za-z0-9_./+~:@\$\{\}-]* ]] || return 0
    if [[ $lanes_name == *[\$~]* ]]; then
        lanes_name=$(trap - DEBUG ERR; set +u; eval "set -- $lanes_name" && printf %s "$1") || return 0
    fi
    [[ $lanes_name == [A-Za-z0-9_./]* && $lanes_name != *[!A-Za-z0-9_./+@-]* ]] || return 0
    [ "$(trap - DEBUG ERR; type -t -- "$lanes_name" || :)" = file ] || return 0
    # A program that has a wrapper needs no function. Without one, bash can replace itself with its last command.
    [[ $(trap - DEBUG ERR; type -P -- "$lanes_name") != "$lanes_wrappers"/* ]] || return 0
    # If the function runs in another process than this trap, bash has forked for this one command, as it does for `&`.
    # The program must then replace that process, or `kill $!` would miss it.
    local lanes_command="\"\$lanes_wrappers/lanes-exec\" $lanes_name \"\$@\""
    eval "function $lanes_name { [ \"\${BASHPID-}\" = '${BASHPID-}' ] || exec $lanes_command; $lanes_command; }"
    lanes_functions+=" $lanes_name"
}

# A wrapper is a bash script too. It needs no trap, and the user's own $BASH_ENV must not run an extra time for it.
if [[ $0 != "$lanes_wrappers"/* ]]; then
    if [ -n "$lanes_bash_env" ] && [ -r "$lanes_bash_env" ]; then
        . "$lanes_bash_env"
    fi
    if [ -n "${LANES_PYTEST-}" ]; then
        set -o functrace  # Subshells and functions inherit the trap.
        # In its POSIX mode, bash refuses a slash in a function's name. The last argument keeps the value of $_, and the
        # redirection keeps the trap out of the output of `set -x`.
        trap '{ [[ -o posix ]] || lanes_before_command "${1-}" "$_"; } 2>/dev/null' DEBUG
    fi
fi
