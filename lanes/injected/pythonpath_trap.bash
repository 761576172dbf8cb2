# bash reads this file through $BASH_ENV. Its DEBUG trap runs before each simple command, and restores $PYTHONPATH.
#
# In `PYTHONPATH=src .venv/bin/pytest`, bash assigns the variable only after the trap. So for that one command, the
# trap defines a function with the program's name, which sees the assigned value, restores it, and starts the program.

lanes_functions=

lanes_before_command() {
    local IFS=' ' lanes_word lanes_words
    # shellcheck disable=SC2086 # The names hold no spaces and no wildcards.
    [ -z "$lanes_functions" ] || unset -f $lanes_functions
    lanes_functions=
    lanes_restore_pythonpath
    [[ $BASH_COMMAND == *PYTHONPATH=* ]] || return 0
    # Every word that names a program gets a function, because only bash knows which word is the command.
    read -r -d '' -a lanes_words <<<"${BASH_COMMAND//[\"\'$'\n']/}" || :
    for lanes_word in "${lanes_words[@]}"; do
        lanes_wrap_program "$lanes_word"
    done
}

lanes_wrap_program() {
    local lanes_name=$1
    # With only these characters, `eval` can expand a variable or a tilde, but cannot run anything.
    [[ $lanes_name != *[!A-Za-z0-9_./+~\$\{\}-]* ]] || return 0
    if [[ $lanes_name == *[\$~]* ]]; then
        lanes_name=$(trap - DEBUG ERR; set +u; eval "printf %s $lanes_name") || return 0
    fi
    [[ $lanes_name == [A-Za-z0-9_./]* && $lanes_name != *[!A-Za-z0-9_./+@-]* ]] || return 0
    [ "$(trap - DEBUG ERR; type -t -- "$lanes_name" || :)" = file ] || return 0
    eval "function $lanes_name { lanes_restore_pythonpath; command $lanes_name \"\$@\"; }"
    lanes_functions+=" $lanes_name"
}

if [ -n "$lanes_bash_env" ] && [ -r "$lanes_bash_env" ]; then
    . "$lanes_bash_env"
fi
# In its POSIX mode, bash refuses a slash in a function's name. The wrappers need no trap.
if [ -n "${LANES_PYTEST-}" ] && [[ $0 != "$lanes_wrappers"/* ]]; then
    set -o functrace  # Subshells and functions inherit the trap.
    # The argument keeps the value of $_, and the redirection keeps the trap out of the output of `set -x`.
    trap '{ [[ -o posix ]] || lanes_before_command "$_"; } 2>/dev/null' DEBUG
fi
