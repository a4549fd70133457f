# Connects its input and output to Docker's socket, as the SSH user. The socket's path is in $SOCKET.
# It first prints one word, which says whether it can. The shell reads this script from the same input, so the script
# is one command, and Docker's traffic starts only after that word.
{
	PATH=$PATH:/usr/local/bin:/usr/bin:/snap/bin
	if [ -e "$SOCKET" ] && [ ! -w "$SOCKET" ]; then
		echo "slipway: denied"
	elif [ -e "$SOCKET" ] && command -v docker >/dev/null; then
		echo "slipway: ready"
		exec docker --host "unix://$SOCKET" system dial-stdio
	elif [ -e "$SOCKET" ]; then
		echo "slipway: no-client"
	elif command -v docker >/dev/null || PATH=$PATH:/usr/sbin command -v dockerd >/dev/null; then
		echo "slipway: stopped"
	else
		echo "slipway: absent"
	fi
	exit
}
