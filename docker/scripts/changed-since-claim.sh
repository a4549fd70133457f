# Prints the claimed files that differ from their copies. Argument: the folder of copies.
cd "$1" 2>/dev/null || exit 0
find . ! -type d | while IFS= read -r file; do cmp -s "$file" "${file#.}" || echo "${file#.}"; done
