package prepare

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"slices"
)

//go:embed scripts/enable-docker.sh
var enableDockerScript string

func (f *Facts) lacksDocker() bool { return !f.Programs["dockerd"] && !f.Traits[dockerRuns] }

func (f *Facts) lacksDockerUnit() bool { return f.DockerUnit == "" || f.DockerUnit == "not-found" }

// checkDocker refuses a host whose Docker cannot be installed or started without the admin.
func checkDocker(h hostPlan) error {
	socket, runs := h.node.DockerSocket, h.Traits[dockerRuns]
	usualSocket := socket == "/var/run/docker.sock" || socket == "/run/docker.sock"
	switch {
	case h.Traits[hasSnapDocker]:
		return errors.New("the host's Docker is a snap, which cannot use the cluster's folders\n" +
			"run `sudo snap remove docker` on the host, which deletes its containers, and run this command again")
	case h.lacksDocker() && h.Traits[hasPodmanDocker]:
		return errors.New("the host's docker command is Podman's, and its package conflicts with Docker's\n" +
			"remove the package podman-docker, and run this command again")
	case runs && h.SocketGroup == "", h.lacksDocker() && !usualSocket:
		return fmt.Errorf("there is no Docker at %s\ncorrect docker_socket", socket)
	case h.DockerUnit == "masked":
		return errors.New("docker.service is masked\nrun `sudo systemctl unmask docker.service` on the host")
	case runs:
		return nil
	case !h.Traits[hasSystemd]:
		return errors.New("no Docker is running, and the host has no systemd to start it\n" +
			"install Docker, start it now and at each boot, and run this command again")
	case !h.lacksDocker() && h.lacksDockerUnit():
		return errors.New("the host has dockerd, which is not running, and no docker.service\n" +
			"start Docker now and at each boot, and run this command again")
	}
	return nil
}

// planDocker makes Docker run now and after each boot, and lets the user reach it. It never restarts Docker.
func planDocker(h hostPlan) error {
	if err := checkDocker(h); err != nil {
		return err
	}
	const fix = "see `journalctl -u docker.service` on the host"
	switch {
	case h.Traits[dockerStartsAtBoot] || !h.Traits[hasSystemd]:
	case h.Traits[dockerRuns] && h.lacksDockerUnit():
		h.warn("Docker runs, but not as docker.service: make sure that it starts at boot")
	default:
		h.add(dockerStage, newStep("enable", "docker.service at boot", "", fix, enableDockerScript))
	}
	if !h.Traits[dockerRuns] {
		h.add(dockerStage, newStep("start", "docker.service", "", fix, "systemctl start docker.service"))
	}
	return planGroup(h)
}

func planGroup(h hostPlan) error {
	group := "docker"
	if h.Traits[dockerRuns] {
		group = cmp.Or(h.SocketGroup, group)
	}
	if h.User == "root" || slices.Contains(h.Groups, group) {
		return nil
	}
	if group == "root" || group == "UNKNOWN" {
		return fmt.Errorf("only root can use Docker's socket %s\n"+
			"run `sudo groupadd docker` on the host, and restart Docker", h.node.DockerSocket)
	}
	h.add(groupStage, newStep("add", h.User+" to the group "+group, "", "add the user to the group yourself",
		`gpasswd -a "$1" "$2"`, h.User, group))
	return nil
}
