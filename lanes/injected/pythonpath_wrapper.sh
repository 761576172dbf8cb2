# This script restores $PYTHONPATH, and then becomes another program. It is installed on $PATH under the names of
# programs such as pytest. Under the name lanes-exec, it takes the program as its first argument.

# Print $PATH without the folder of the wrappers.
lanes_path_without_wrappers() {
    lanes_path=":$PATH:"
    while [ "${lanes_path#*:"$lanes_wrappers":}" != "$lanes_path" ]; do
        lanes_path="${lanes_path%%:"$lanes_wrappers":*}:${lanes_path#*:"$lanes_wrappers":}"
    done
    lanes_path=${lanes_path#:}
    printf %s "${lanes_path%:}"
}

# Adjust $lanes_argument if it would make a later program lose the entries, as in `uv run env PYTHONPATH=src pytest`.
# $lanes_state tells how the previous words make the program read this one.
lanes_adjust_argument() {
    case "$lanes_state $lanes_argument" in
        "env PYTHONPATH="* | "make PYTHONPATH="*)
            lanes_argument=PYTHONPATH=$(
                PYTHONPATH=${lanes_argument#*=}
                lanes_restore_pythonpath
                printf %s "$PYTHONPATH"
            )
            ;;
        "env -u" | "env --unset" | "env -C" | "env --chdir") lanes_state=env-value ;;
        "env-value "*) lanes_state=env ;;
        "env -"* | "env "*=* | "make "*) ;;
        "sh -o" | "sh -"[!-]*o) lanes_state=sh-value ;;
        "sh-value "*) lanes_state=sh ;;
        "sh -c"* | "sh -"[!-]*c*) lanes_state=sh-script ;;
        "sh -"* | "sh-script -"*) ;;
        "sh-script "*)
            lanes_argument="$lanes_sh_prelude${lanes_argument#"$lanes_sh_prelude"}"
            lanes_state=other
            ;;
        *) lanes_enter_program "$lanes_argument" ;;
    esac
}

# Set $lanes_state for the words that follow this one, which may be the name of a program.
lanes_enter_program() {
    case "${1##*/}" in
        env | cross-env) lanes_state=env ;;
        make | gmake) lanes_state=make ;;
        sh | dash | ash) lanes_state=sh ;;
        *) lanes_state=other ;;
    esac
}

lanes_program=${0##*/}
if [ "$lanes_program" = lanes-exec ]; then
    lanes_program=$1
    shift
elif [ -n "$lanes_is_launcher" ]; then
    # The wrappers stay on $PATH, because the program that a launcher such as make starts may need one.
    lanes_program=$(PATH=$(lanes_path_without_wrappers) && command -v "$lanes_program") || {
        echo "${0##*/}: command not found" >&2
        exit 127
    }
else
    # The wrappers leave $PATH, or this script would find itself again, directly or through a shim such as pyenv's.
    PATH=$(lanes_path_without_wrappers)
fi

if [ -n "${LANES_PYTEST-}" ]; then
    lanes_restore_pythonpath
    lanes_enter_program "$lanes_program"
    case "$*" in
        *PYTHONPATH=*)
            for lanes_argument do
                shift
                lanes_adjust_argument
                set -- "$@" "$lanes_argument"
            done
            ;;
    esac
fi
exec "$lanes_program" "$@"
