# Deletes the registries' CAs that Slipway wrote. Arguments: Docker's folder of certificates, and the files' name.
for file in "$1"/*/"$2"; do
	[ ! -e "$file" ] || { rm "$file"; rmdir "${file%/*}" "$1" 2>/dev/null || true; }
done
