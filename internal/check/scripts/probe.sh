# Runs in a pod: tries several things at once, and prints "NUMBER passed" or "NUMBER failed DETAIL" for each.
# Arguments: KIND TARGET WANT, for each probe. The first probe has the number 0.

fetch() { timeout 15 wget -q -Y off -T 3 -O - "$1"; }

expect() {
	[ "$1" = "$2" ] || { echo "$3"; return 1; }
}

resolve() {
	case $2 in *:*) record=aaaa ;; *) record=a ;; esac
	answer=$({ timeout 3 nslookup "-type=$record" "$1" || true; } 2>&1)
	case $answer in *"Address: $2") return ;; esac
	echo "$answer" | grep -v -e '^Server:' -e '^Address:.*:53$' -e '^Name:' -e '^Terminated' | grep . ||
		echo "no answer"
	return 1
}

try() {
	case $1 in
	get) answer=$(fetch "$2") && expect "$answer" "$3" "another server answered" ;;
	download) bytes=$(fetch "$2" | wc -c) && expect "$bytes" "$3" "$bytes of $3 bytes arrived" ;;
	# Twice, so that a lost packet does not count as a refusal.
	refused) ! fetch "$2" && ! fetch "$2" ;;
	connect) timeout 5 nc -w 3 "$2" "$3" </dev/null || { echo "no connection"; return 1; } ;;
	resolve) resolve "$2" "$3" ;;
	*) return 1 ;;
	esac
}

report() {
	if detail=$(try "$2" "$3" "$4" 2>&1); then
		echo "$1 passed"
	else
		echo "$1 failed $(echo "$detail" | head -n 1 | cut -c 1-200)"
	fi
}

number=0
while [ $# -gt 0 ]; do
	report $number "$1" "$2" "$3" &
	number=$((number + 1))
	shift 3
done
wait
