# sh reads this file before the job's script. Unlike bash, sh has no DEBUG trap. So each name in $lanes_programs gets
# an alias that starts the program through lanes-exec, which restores $PYTHONPATH.

for lanes_name in $lanes_programs; do
    # dash and BusyBox allow a slash in the name of an alias. Where sh is really bash, such a name is refused.
    alias "$lanes_name=\"\$lanes_wrappers/lanes-exec\" $lanes_name" 2>/dev/null || :
done
alias exec='exec '  # The final space makes the shell expand an alias in the next word too.
