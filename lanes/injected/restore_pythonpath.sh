# This file starts each of the three shell hooks: pythonpath_wrapper.sh, pythonpath_trap.bash and pythonpath_aliases.sh.
# `lanes.runners.pytest.pythonpath_hooks` joins the files, and sets the variables that they read above them.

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
