// Command dockercri stands in for cri-dockerd in the lab's RKE-shaped cluster. It runs pods as Docker
// containers with the names and labels that cri-dockerd gives them, and knows no exec, limits or statistics.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/containernetworking/cni/libcni"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const socket = "/var/run/cri-dockerd.sock"

type server struct {
	cri.UnimplementedRuntimeServiceServer
	cri.UnimplementedImageServiceServer
	web   *http.Client
	cni   *libcni.CNIConfig
	pause string
}

func main() {
	s := &server{pause: os.Args[1], cni: libcni.NewCNIConfig([]string{"/opt/cni/bin"}, nil), web: &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", "/var/run/docker.sock")
		},
	}}}
	_ = os.Remove(socket)
	listener, err := net.Listen("unix", socket)
	if err != nil {
		log.Fatal(err)
	}
	calls := grpc.NewServer()
	cri.RegisterRuntimeServiceServer(calls, s)
	cri.RegisterImageServiceServer(calls, s)
	log.Fatal(calls.Serve(listener))
}

// docker makes one request of the Engine.
func (s *server) docker(ctx context.Context, method, path string, in, out any) error {
	var body []byte
	if in != nil {
		body, _ = json.Marshal(in)
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://docker"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := s.web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode == http.StatusNotFound:
		return status.Error(codes.NotFound, string(answer))
	case response.StatusCode >= http.StatusBadRequest:
		return fmt.Errorf("%s: %s", path, answer)
	case err != nil || out == nil:
		return err
	}
	return json.Unmarshal(answer, out)
}

func unlessGone(err error) error {
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}

func (s *server) Version(context.Context, *cri.VersionRequest) (*cri.VersionResponse, error) {
	return &cri.VersionResponse{Version: "0.1.0", RuntimeName: "docker", RuntimeVersion: "0.0.0", RuntimeApiVersion: "v1"}, nil
}

func (s *server) Status(context.Context, *cri.StatusRequest) (*cri.StatusResponse, error) {
	_, err := network()
	return &cri.StatusResponse{Status: &cri.RuntimeStatus{Conditions: []*cri.RuntimeCondition{
		{Type: cri.RuntimeReady, Status: true}, {Type: cri.NetworkReady, Status: err == nil, Reason: "NetworkPluginNotReady"},
	}}}, nil
}

func (s *server) UpdateRuntimeConfig(context.Context, *cri.UpdateRuntimeConfigRequest) (*cri.UpdateRuntimeConfigResponse, error) {
	return &cri.UpdateRuntimeConfigResponse{}, nil
}

func (s *server) ListContainerStats(context.Context, *cri.ListContainerStatsRequest) (*cri.ListContainerStatsResponse, error) {
	return &cri.ListContainerStatsResponse{}, nil
}

func (s *server) ImageFsInfo(context.Context, *cri.ImageFsInfoRequest) (*cri.ImageFsInfoResponse, error) {
	return &cri.ImageFsInfoResponse{ImageFilesystems: []*cri.FilesystemUsage{{
		Timestamp: time.Now().UnixNano(), FsId: &cri.FilesystemIdentifier{Mountpoint: "/var/lib/docker"}, UsedBytes: &cri.UInt64Value{}, InodesUsed: &cri.UInt64Value{},
	}}}, nil
}

// ListImages shows none, so that the kubelet collects none.
func (s *server) ListImages(context.Context, *cri.ListImagesRequest) (*cri.ListImagesResponse, error) {
	return &cri.ListImagesResponse{}, nil
}

func (s *server) ImageStatus(ctx context.Context, r *cri.ImageStatusRequest) (*cri.ImageStatusResponse, error) {
	var image struct {
		ID     string
		Size   uint64
		Config struct{ User string }
	}
	if err := s.docker(ctx, http.MethodGet, "/images/"+r.Image.Image+"/json", nil, &image); err != nil {
		return &cri.ImageStatusResponse{}, unlessGone(err)
	}
	// Told of no user, the kubelet runs the image as root.
	found := &cri.Image{Id: image.ID, Size: image.Size}
	user, _, _ := strings.Cut(image.Config.User, ":")
	if uid, err := strconv.ParseInt(user, 10, 64); err == nil {
		found.Uid = &cri.Int64Value{Value: uid}
	} else {
		found.Username = user
	}
	return &cri.ImageStatusResponse{Image: found}, nil
}

func (s *server) PullImage(ctx context.Context, r *cri.PullImageRequest) (*cri.PullImageResponse, error) {
	return &cri.PullImageResponse{ImageRef: r.Image.Image}, s.docker(ctx, http.MethodPost, "/images/create?fromImage="+url.QueryEscape(r.Image.Image), nil, nil)
}
