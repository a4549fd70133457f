# Prints the rules of each of iptables' back ends, after a line with @ and the program's name.
for family in iptables ip6tables; do
	found=
	for program in $family-nft $family-legacy $family; do
		[ $program != $family ] || [ -z "$found" ] || continue
		command -v $program-save >/dev/null || continue
		found=yes
		echo "@$program"
		$program-save 2>/dev/null || true
	done
done
