# Adds or deletes the rules of ufw that open a port.
# Arguments: COMMENT add|delete PROTOCOL PORT SOURCE...
comment=$1 verb=${2#add} protocol=$3 port=$4
shift 4
for source; do
	ufw ${verb:+"$verb"} allow proto "$protocol" from "$source" to any port "$port" comment "$comment"
done
