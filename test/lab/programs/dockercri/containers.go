package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	typeLabel    = "io.kubernetes.docker.type"
	sandboxLabel = "io.kubernetes.sandbox.id"
	logLabel     = "io.kubernetes.container.logpath"
	// requestLabel holds what the kubelet asked for.
	requestLabel = "stand-in.request"
)

type creation struct {
	Image, Hostname, User, WorkingDir string
	Entrypoint, Cmd, Env              []string
	Labels                            map[string]string
	HostConfig                        struct {
		NetworkMode, CgroupParent            string
		Binds, CapAdd, GroupAdd, SecurityOpt []string
		Privileged                           bool
	}
}

func (s *server) create(ctx context.Context, name string, c creation, kind string, request any) (string, error) {
	encoded, _ := json.Marshal(request)
	c.Labels[typeLabel], c.Labels[requestLabel] = kind, string(encoded)
	var created struct{ ID string }
	err := s.docker(ctx, http.MethodPost, "/containers/create?name="+name, c, &created)
	return created.ID, err
}

type inspected struct {
	ID, Image, LogPath, ResolvConfPath string
	Created                            time.Time
	Config                             struct{ Labels map[string]string }
	State                              struct {
		Status                string
		Running               bool
		Pid                   int
		ExitCode              int32
		StartedAt, FinishedAt time.Time
	}
}

func (s *server) inspect(ctx context.Context, id string, request any) (c inspected, err error) {
	if err := s.docker(ctx, http.MethodGet, "/containers/"+id+"/json", nil, &c); err != nil {
		return c, err
	}
	return c, json.Unmarshal([]byte(c.Config.Labels[requestLabel]), request)
}

type listed struct {
	ID, State string
	Created   int64
	Labels    map[string]string
}

func (s *server) list(ctx context.Context, kind, id string, labels map[string]string) (found []listed, err error) {
	filters := map[string][]string{"label": {typeLabel + "=" + kind}}
	for name, value := range labels {
		filters["label"] = append(filters["label"], name+"="+value)
	}
	if id != "" {
		filters["id"] = []string{id}
	}
	encoded, _ := json.Marshal(filters)
	err = s.docker(ctx, http.MethodGet, "/containers/json?all=1&filters="+url.QueryEscape(string(encoded)), nil, &found)
	return found, err
}

func stateOf(status string) cri.ContainerState {
	switch status {
	case "created":
		return cri.ContainerState_CONTAINER_CREATED
	case "running":
		return cri.ContainerState_CONTAINER_RUNNING
	}
	return cri.ContainerState_CONTAINER_EXITED
}

func (s *server) CreateContainer(ctx context.Context, r *cri.CreateContainerRequest) (*cri.CreateContainerResponse, error) {
	asked, pod, security := r.Config, r.SandboxConfig, r.Config.GetLinux().GetSecurityContext()
	c := creation{Image: asked.Image.Image, Entrypoint: asked.Command, Cmd: asked.Args, WorkingDir: asked.WorkingDir, Labels: maps.Clone(asked.Labels)}
	c.Labels[sandboxLabel], c.Labels[logLabel] = r.PodSandboxId, filepath.Join(pod.LogDirectory, asked.LogPath)
	c.HostConfig.NetworkMode, c.HostConfig.CgroupParent = "container:"+r.PodSandboxId, pod.Linux.CgroupParent
	c.HostConfig.Privileged, c.HostConfig.CapAdd = security.GetPrivileged(), security.GetCapabilities().GetAddCapabilities()
	// As cri-dockerd does, and unlike `docker run`.
	if profile := security.GetSeccomp(); profile == nil || profile.ProfileType == cri.SecurityProfile_Unconfined {
		c.HostConfig.SecurityOpt = []string{"seccomp=unconfined"}
	}
	c.User = security.GetRunAsUsername()
	if user := security.GetRunAsUser(); user != nil {
		c.User = strconv.FormatInt(user.Value, 10)
	}
	if group := security.GetRunAsGroup(); group != nil {
		c.User += ":" + strconv.FormatInt(group.Value, 10)
	}
	for _, group := range security.GetSupplementalGroups() {
		c.HostConfig.GroupAdd = append(c.HostConfig.GroupAdd, strconv.FormatInt(group, 10))
	}
	for _, variable := range asked.Envs {
		c.Env = append(c.Env, fmt.Sprintf("%s=%s", variable.Key, variable.Value))
	}
	for _, mount := range asked.Mounts {
		c.HostConfig.Binds = append(c.HostConfig.Binds, mount.HostPath+":"+mount.ContainerPath+map[bool]string{true: ":ro"}[mount.Readonly])
	}
	id, err := s.create(ctx, nameOf(asked.Metadata.Name, pod.Metadata, asked.Metadata.Attempt), c, "container", asked)
	return &cri.CreateContainerResponse{ContainerId: id}, err
}

func nameOf(container string, pod *cri.PodSandboxMetadata, attempt uint32) string {
	return fmt.Sprintf("k8s_%s_%s_%s_%s_%d", container, pod.Name, pod.Namespace, pod.Uid, attempt)
}

func (s *server) StartContainer(ctx context.Context, r *cri.StartContainerRequest) (*cri.StartContainerResponse, error) {
	if err := s.docker(ctx, http.MethodPost, "/containers/"+r.ContainerId+"/start", nil, nil); err != nil {
		return nil, err
	}
	c, err := s.inspect(ctx, r.ContainerId, &cri.ContainerConfig{})
	if err == nil {
		_ = os.Remove(c.Config.Labels[logLabel])
		err = os.Symlink(c.LogPath, c.Config.Labels[logLabel])
	}
	return &cri.StartContainerResponse{}, err
}

func (s *server) StopContainer(ctx context.Context, r *cri.StopContainerRequest) (*cri.StopContainerResponse, error) {
	return &cri.StopContainerResponse{}, unlessGone(s.docker(ctx, http.MethodPost, fmt.Sprintf("/containers/%s/stop?t=%d", r.ContainerId, r.Timeout), nil, nil))
}

func (s *server) RemoveContainer(ctx context.Context, r *cri.RemoveContainerRequest) (*cri.RemoveContainerResponse, error) {
	return &cri.RemoveContainerResponse{}, unlessGone(s.docker(ctx, http.MethodDelete, "/containers/"+r.ContainerId+"?force=1&v=1", nil, nil))
}

func (s *server) ListContainers(ctx context.Context, r *cri.ListContainersRequest) (*cri.ListContainersResponse, error) {
	found, err := s.list(ctx, "container", r.Filter.GetId(), r.Filter.GetLabelSelector())
	var answer cri.ListContainersResponse
	for _, c := range found {
		var asked cri.ContainerConfig
		_ = json.Unmarshal([]byte(c.Labels[requestLabel]), &asked)
		sandbox, state := r.Filter.GetPodSandboxId(), r.Filter.GetState()
		if (sandbox == "" || sandbox == c.Labels[sandboxLabel]) && (state == nil || state.State == stateOf(c.State)) {
			answer.Containers = append(answer.Containers, &cri.Container{
				Id: c.ID, PodSandboxId: c.Labels[sandboxLabel], Metadata: asked.Metadata, Image: asked.Image, ImageRef: asked.Image.Image,
				State: stateOf(c.State), CreatedAt: c.Created * 1e9, Labels: asked.Labels, Annotations: asked.Annotations,
			})
		}
	}
	return &answer, err
}

func (s *server) ContainerStatus(ctx context.Context, r *cri.ContainerStatusRequest) (*cri.ContainerStatusResponse, error) {
	var asked cri.ContainerConfig
	c, err := s.inspect(ctx, r.ContainerId, &asked)
	if err != nil {
		return nil, err
	}
	return &cri.ContainerStatusResponse{Status: &cri.ContainerStatus{
		Id: c.ID, Metadata: asked.Metadata, State: stateOf(c.State.Status), ExitCode: c.State.ExitCode, Image: asked.Image, ImageRef: c.Image,
		CreatedAt: c.Created.UnixNano(), StartedAt: max(0, c.State.StartedAt.UnixMicro()) * 1e3, FinishedAt: max(0, c.State.FinishedAt.UnixMicro()) * 1e3,
		Labels: asked.Labels, Annotations: asked.Annotations, Mounts: asked.Mounts, LogPath: c.Config.Labels[logLabel],
	}}, nil
}
