# Connects its input and output to a TCP port, and first prints the line "connected". It ends when either side closes.
# Arguments: the address, the port, and the seconds to wait for the connection.
PATH=/bin
exec 7<&0 8>&1

# nc runs this with the socket as its input. It copies with dd, since cat uses sendfile, which holds a pipe's lock
# while it waits for the socket.
relay='
exec 6<&0 2>/dev/null
echo connected >&8
dd bs=65536 <&6 >&8 &
receiving=$!
{ dd bs=65536 <&7; kill $receiving; } 8>&- &
sending=$!
wait $receiving
kill $sending'

# BusyBox has two kinds of nc. One says why it failed only with -vv, and the other does not know that flag.
case $(nc --help 2>&1) in
*Verbose*) exec nc -vv -w "$3" "$1" "$2" -e /bin/sh -c "$relay" ;;
*) exec nc -w "$3" "$1" "$2" -e /bin/sh -c "$relay" ;;
esac
