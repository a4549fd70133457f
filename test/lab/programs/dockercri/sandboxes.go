package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/containernetworking/cni/libcni"
	types "github.com/containernetworking/cni/pkg/types/100"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func network() (*libcni.NetworkConfigList, error) {
	files, _ := filepath.Glob("/etc/cni/net.d/*.conflist")
	if files == nil {
		return nil, errors.New("there is no CNI configuration")
	}
	return libcni.ConfListFromFile(files[0])
}

func onHost(pod *cri.PodSandboxConfig) bool {
	return pod.GetLinux().GetSecurityContext().GetNamespaceOptions().GetNetwork() == cri.NamespaceMode_NODE
}

func attachment(c inspected, pod *cri.PodSandboxConfig) *libcni.RuntimeConf {
	var ports []map[string]any
	for _, port := range pod.PortMappings {
		if port.HostPort > 0 {
			ports = append(ports, map[string]any{"hostPort": port.HostPort, "containerPort": port.ContainerPort, "protocol": strings.ToLower(port.Protocol.String())})
		}
	}
	conf := &libcni.RuntimeConf{ContainerID: c.ID, IfName: "eth0", CapabilityArgs: map[string]any{"portMappings": ports}}
	if c.State.Running {
		conf.NetNS = fmt.Sprintf("/proc/%d/ns/net", c.State.Pid)
	}
	return conf
}

func (s *server) RunPodSandbox(ctx context.Context, r *cri.RunPodSandboxRequest) (*cri.RunPodSandboxResponse, error) {
	pod := r.Config
	c := creation{Image: s.pause, Hostname: pod.Hostname, Labels: maps.Clone(pod.Labels)}
	c.HostConfig.NetworkMode, c.HostConfig.CgroupParent = map[bool]string{true: "host", false: "none"}[onHost(pod)], pod.Linux.CgroupParent
	id, err := s.create(ctx, nameOf("POD", pod.Metadata, pod.Metadata.Attempt), c, "podsandbox", pod)
	if err == nil {
		err = s.docker(ctx, http.MethodPost, "/containers/"+id+"/start", nil, nil)
	}
	if err != nil || onHost(pod) {
		return &cri.RunPodSandboxResponse{PodSandboxId: id}, err
	}
	running, err := s.inspect(ctx, id, &cri.PodSandboxConfig{})
	list, listErr := network()
	if err = errors.Join(err, listErr); err == nil {
		dns := pod.DnsConfig
		text := fmt.Sprintf("nameserver %s\nsearch %s\noptions %s\n", dns.Servers[0], strings.Join(dns.Searches, " "), strings.Join(dns.Options, " "))
		_, err = s.cni.AddNetworkList(ctx, list, attachment(running, pod))
		err = errors.Join(err, os.WriteFile(running.ResolvConfPath, []byte(text), 0o644))
	}
	if err != nil {
		_, _ = s.StopPodSandbox(ctx, &cri.StopPodSandboxRequest{PodSandboxId: id})
	}
	return &cri.RunPodSandboxResponse{PodSandboxId: id}, err
}

func (s *server) StopPodSandbox(ctx context.Context, r *cri.StopPodSandboxRequest) (*cri.StopPodSandboxResponse, error) {
	var pod cri.PodSandboxConfig
	c, err := s.inspect(ctx, r.PodSandboxId, &pod)
	if list, _ := network(); err == nil && list != nil && !onHost(&pod) {
		err = s.cni.DelNetworkList(ctx, list, attachment(c, &pod))
	}
	if err == nil {
		err = s.docker(ctx, http.MethodPost, "/containers/"+c.ID+"/stop?t=1", nil, nil)
	}
	return &cri.StopPodSandboxResponse{}, unlessGone(err)
}

func (s *server) RemovePodSandbox(ctx context.Context, r *cri.RemovePodSandboxRequest) (*cri.RemovePodSandboxResponse, error) {
	_, err := s.RemoveContainer(ctx, &cri.RemoveContainerRequest{ContainerId: r.PodSandboxId})
	return &cri.RemovePodSandboxResponse{}, err
}

func readiness(running bool) cri.PodSandboxState {
	if running {
		return cri.PodSandboxState_SANDBOX_READY
	}
	return cri.PodSandboxState_SANDBOX_NOTREADY
}

func (s *server) PodSandboxStatus(ctx context.Context, r *cri.PodSandboxStatusRequest) (*cri.PodSandboxStatusResponse, error) {
	var pod cri.PodSandboxConfig
	c, err := s.inspect(ctx, r.PodSandboxId, &pod)
	if err != nil {
		return nil, err
	}
	status := &cri.PodSandboxStatus{
		Id: c.ID, Metadata: pod.Metadata, State: readiness(c.State.Running), CreatedAt: c.Created.UnixNano(), Labels: pod.Labels, Annotations: pod.Annotations,
		Network: &cri.PodSandboxNetworkStatus{}, Linux: &cri.LinuxPodSandboxStatus{Namespaces: &cri.Namespace{Options: pod.Linux.SecurityContext.NamespaceOptions}},
	}
	if list, _ := network(); list != nil && !onHost(&pod) {
		if cached, _ := s.cni.GetNetworkListCachedResult(list, attachment(c, &pod)); cached != nil {
			if result, _ := types.NewResultFromResult(cached); result != nil && len(result.IPs) > 0 {
				status.Network.Ip = result.IPs[0].Address.IP.String()
			}
		}
	}
	return &cri.PodSandboxStatusResponse{Status: status}, nil
}

func (s *server) ListPodSandbox(ctx context.Context, r *cri.ListPodSandboxRequest) (*cri.ListPodSandboxResponse, error) {
	found, err := s.list(ctx, "podsandbox", r.Filter.GetId(), r.Filter.GetLabelSelector())
	var answer cri.ListPodSandboxResponse
	for _, c := range found {
		var pod cri.PodSandboxConfig
		_ = json.Unmarshal([]byte(c.Labels[requestLabel]), &pod)
		if state := readiness(c.State == "running"); r.Filter.GetState() == nil || r.Filter.State.State == state {
			answer.Items = append(answer.Items, &cri.PodSandbox{
				Id: c.ID, Metadata: pod.Metadata, State: state, CreatedAt: c.Created * 1e9, Labels: pod.Labels, Annotations: pod.Annotations,
			})
		}
	}
	return &answer, err
}
