# Adds the rules of ufw that let a range reach the host (in), or that forward its traffic (from, to).
# Arguments: COMMENT, then pairs of in|from|to and a range.
comment=$1
shift
while [ $# -gt 0 ]; do
	case $1 in
	in) ufw allow from "$2" comment "$comment" ;;
	*) ufw route allow "$1" "$2" comment "$comment" ;;
	esac
	shift 2
done
