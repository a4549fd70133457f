# Gives an uploaded file its name, if it arrived whole. Arguments: the path, and the SHA-256.
[ "$(sha256sum <"$1.partial")" = "$2  -" ] || { rm "$1.partial"; echo "it arrived damaged" >&2; exit 1; }
$flush "$1.partial"; mv "$1.partial" "$1"
