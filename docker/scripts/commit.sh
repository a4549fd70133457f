# Deletes the content that files had before a change. Arguments: the suffix of the kept copies, then the paths.
suffix=$1; shift; for path; do rm -f "$path$suffix"; done
