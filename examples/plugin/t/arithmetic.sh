echo "1..2"
[ $((6 * 7)) = 42 ] && echo "ok 1 - multiplies" || echo "not ok 1 - multiplies"
echo "ok 2 - divides fractions # SKIP the shell has only integers"
