#!/bin/sh
# Stands in for iptables-restore and ip6tables-restore in kube-router's pod.
#
# kube-router saves the whole filter table, edits the text, and restores it. That would write the host's own rules
# again in the form of this image's iptables, which an older one on the host misreads: "accept TCP 22" reads back as
# "accept all TCP". So only kube-router's own chains are passed on, and the rest of the table is left as it is.
set -eu
program=${0##*/}
PATH=${PATH#*:}
case " $* " in *" -T filter "* | *" --table filter "*) ;; *) exec "$program" "$@" ;; esac

live=$("${program%-restore}-save" -t filter)
own=$({ printf '%s\n' "$live" '#wanted'; cat; } | awk '
	function ours(name) { return name ~ /^KUBE-(ROUTER|POD-FW|NWPLCY)-/ }
	$0 == "#wanted" { wanted = 1 }
	/^:/ && ours(substr($1, 2)) { known[substr($1, 2)] = 1; if (wanted) kept[substr($1, 2)] = 1 }
	wanted && /^-[AI] / && ours($2) { rules = rules $0 "\n" }
	END {
		print "*filter"
		# With --noflush, naming a chain makes it, or empties it.
		for (chain in known) print ":" chain " - [0:0]"
		printf "%s", rules
		for (chain in known) if (!(chain in kept)) print "-X " chain
		print "COMMIT"
	}')
printf '%s\n' "$own" | "$program" --noflush "$@"
