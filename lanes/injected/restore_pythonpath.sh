# This part is shared by pythonpath_wrapper.sh and pythonpath_trap.bash. `lanes.runners.pytest.pythonpath_hooks` joins
# the files, and sets $lanes_entries, $lanes_wrappers and $lanes_bash_env above them.

# Put Lanes' entries at the front of $PYTHONPATH, unless they are there already.
lanes_restore_pythonpath() {
    # The pytest plugin removes $LANES_PYTEST while tests run, so that the commands of a test stay untouched.
    [ -n "${LANES_PYTEST-}" ] || return 0
    case "${PYTHONPATH-}:" in
        "$lanes_entries":*) ;;
        # An empty value must not leave an empty entry, which Python reads as the current folder.
        *) PYTHONPATH="$lanes_entries${PYTHONPATH:+:$PYTHONPATH}" ;;
    esac
    export PYTHONPATH
}
