echo "1..2"
[ "$(basename /a/b.txt)" = b.txt ] && echo "ok 1 - basename" || echo "not ok 1 - basename"
[ "$(dirname /a/b.txt)" = /a ] && echo "ok 2 - dirname" || echo "not ok 2 - dirname"
