# Feeds an image from the host's Docker to a command in a container. Arguments: the socket, the image, the container,
# the command.
export DOCKER_HOST=unix://$1; image=$2; shift 2
set -o pipefail
docker save "$image" | docker exec -i "$@"
