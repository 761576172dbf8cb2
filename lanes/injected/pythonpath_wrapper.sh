# This script stands on $PATH under the name of a program such as pytest. It restores $PYTHONPATH, and then becomes
# the real program.

lanes_program=${0##*/}
lanes_restore_pythonpath

# The wrappers leave $PATH, or this script would find itself again, directly or through a shim such as pyenv's.
lanes_full_path=$PATH
lanes_path=":$PATH:"
while [ "${lanes_path#*:"$lanes_wrappers":}" != "$lanes_path" ]; do
    lanes_path="${lanes_path%%:"$lanes_wrappers":*}:${lanes_path#*:"$lanes_wrappers":}"
done
lanes_path=${lanes_path#:}
PATH=${lanes_path%:}

if [ "$lanes_program" = env ] && lanes_program=$(command -v env); then
    # env sets the variable itself, from an argument, and the program that it starts may still need a wrapper.
    PATH=$lanes_full_path
    lanes_in_command=
    for lanes_argument do
        shift
        case "$lanes_in_command$lanes_argument" in
            PYTHONPATH=*) lanes_argument=PYTHONPATH=$(
                PYTHONPATH=${lanes_argument#*=}
                lanes_restore_pythonpath
                printf %s "$PYTHONPATH"
            ) ;;
            -* | *=*) ;;
            *) lanes_in_command=yes ;;
        esac
        set -- "$@" "$lanes_argument"
    done
fi
exec "$lanes_program" "$@"
