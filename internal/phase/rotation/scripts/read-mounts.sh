# Prints each pod's UID, and its ca.crt or its token's header. Arguments: the kubelet's folder, and the file's name.
cd "$1/pods" 2>/dev/null || exit 0
for file in */volumes/kubernetes.io~projected/kube-api-access-*/"$2"; do
	[ ! -e "$file" ] || echo "${file%%/*} $(cut -d . -f 1 "$file" | tr -d '\n')"
done
