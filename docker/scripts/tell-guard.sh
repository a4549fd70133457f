# Tells the guard one thing, unless that is set already. Prints the guard's progress in one line, and then its log.
# Arguments: FOLDER SUBJECT VALUE
cd "$1" || exit
[ -L "$2" ] || ln -s "$3" "$2" 2>/dev/null || [ -L "$2" ]
$flush .
for mark in 'done' swapped; do [ ! -e $mark ] || printf '%s ' $mark; done
readlink verdict || echo
[ ! -e log ] || cat log
