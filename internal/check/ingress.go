package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/templates"
)

// errIntercepted is the controller's own answer, as when it is set up to ask for a login or for HTTPS.
var errIntercepted = errors.New("the controller answers HTTP with a redirect or a demand to log in")

// checkIngress requests an Ingress from each pod of the controller, on that pod's own host.
func checkIngress(ctx context.Context, r *run, m mesh, found paths) Result {
	f := newFindings("ingress")
	switch {
	case r.keeps(templates.Ingress):
		return f.skipAll("the cluster still has the ingress controller from before its adoption")
	case r.Config.Ingress.Provider == config.None:
		return f.skipAll("ingress.provider is none")
	case len(m.pods) == 0:
		return f.skipAll(noNetwork)
	}
	if err := apply(ctx, r.API, ingressObject(r.namespace)); err != nil {
		f.failWith(err)
		return f.result(0, "")
	}
	asked := askControllers(ctx, r, f, m, found, route{"an Ingress", ingressHost(r.namespace)})
	tried := "an HTTP request to the controller on " + counted(len(asked), "node")
	if len(asked) > 0 && len(f.problems) == 0 && publishesStatus(asked[0]) {
		tried += ", and the Ingress's address"
		ref := templates.Ref{APIVersion: "networking.k8s.io/v1", Kind: "Ingress", Namespace: r.namespace, Name: serviceName}
		if _, err := waitForAddress(ctx, r, ref); err != nil {
			f.fail(Problem{
				Cause: "an Ingress gets no address in its status: " + err.Error(),
				Fix:   "run `slipway up`, and see `kubectl -n kube-system get services`",
			})
		}
	}
	return f.result(len(asked), tried)
}

func publishesStatus(controller corev1.Pod) bool {
	publishes := func(arg string) bool { return strings.HasPrefix(arg, "--providers.kubernetesingressnginx.publishs") }
	return slices.ContainsFunc(controller.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Args, publishes)
	})
}

// A route is an object that has the controller send the requests for a host name to the run's Service.
type route struct{ what, host string }

// askControllers requests a route from each pod of the controller, and returns the pods that it has tried.
func askControllers(ctx context.Context, r *run, f *findings, m mesh, found paths, to route) []corev1.Pod {
	selector := metav1.ListOptions{LabelSelector: "k8s-app=" + templates.IngressDaemonSet}
	all, err := r.API.Pods(ctx, templates.Namespace, selector)
	if err != nil {
		f.failWith(err)
		return nil
	}
	controllers := usableControllers(f, m, found, all)
	errs := make([]error, len(controllers))
	observe.Each(controllers, r.Parallel, func(i int, controller corev1.Pod) {
		ip, port := httpAddress(controller)
		errs[i] = settle(ctx, r, func() error {
			return requestGreeting(ctx, r, controller.Spec.NodeName, ip, port, to.host, m.backend.greeting)
		})
	})
	var tried []corev1.Pod
	for i, controller := range controllers {
		if errors.Is(errs[i], errIntercepted) {
			f.skip(errIntercepted.Error(), controller.Spec.NodeName)
			continue
		}
		tried = append(tried, controller)
		if errs[i] != nil {
			f.fail(explainIngress(to.what, controller, errs[i]))
		}
	}
	return tried
}

// usableControllers returns the controller's pods whose node is known to reach the backend.
func usableControllers(f *findings, m mesh, found paths, all []corev1.Pod) []corev1.Pod {
	all = slices.DeleteFunc(all, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil || kube.Ended(p) })
	if len(all) == 0 {
		f.fail(Problem{
			Cause: "the ingress controller has no pod",
			Fix:   "run `slipway up`, and check that ingress.node_selector matches a node",
		})
	}
	connected := map[string]bool{}
	for _, p := range m.pods {
		if found.connect(p, m.backend) {
			connected[p.node.Name] = true
		}
	}
	var usable []corev1.Pod
	for _, controller := range all {
		if node := kube.NodeOf(controller); !connected[node] {
			f.skip(withoutPath, node)
		} else if controller.Status.PodIP == "" {
			f.fail(explainIngress("the ingress controller", controller, errors.New("its pod has no address")))
		} else {
			usable = append(usable, controller)
		}
	}
	return usable
}

// httpAddress is the node's port if the controller has one, or else the pod's own port.
func httpAddress(controller corev1.Pod) (ip string, port int) {
	for _, container := range controller.Spec.Containers {
		for _, p := range container.Ports {
			if p.Name == "http" && p.HostPort != 0 {
				return controller.Status.HostIP, int(p.HostPort)
			} else if p.Name == "http" {
				return controller.Status.PodIP, int(p.ContainerPort)
			}
		}
	}
	return controller.Status.HostIP, 80
}

// settle repeats an attempt until a new object has had time to take effect, and returns the last error.
// It also waits after a redirect, which may come from a user's Ingress until the run's Ingress is loaded.
func settle(ctx context.Context, r *run, attempt func() error) error {
	var last error
	err := poll.Until(ctx, r.limits.settle, func(context.Context) error {
		last = attempt()
		return poll.NotYet(last)
	})
	if err != nil {
		return last
	}
	return nil
}

// requestGreeting asks, from a node's host, an address for the page of a host name.
func requestGreeting(ctx context.Context, r *run, from, ip string, port int, host, want string) error {
	ctx, cancel := context.WithTimeout(ctx, r.limits.request)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+host+"/", nil)
	if err != nil {
		return err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return r.Hosts.Dial(ctx, from, net.JoinHostPort(ip, strconv.Itoa(port)))
	}
	response, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1024))
	wantsLogin := response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden
	switch {
	case err != nil:
		return err
	case wantsLogin || response.Header.Get("Location") != "":
		return errIntercepted
	case strings.TrimSpace(string(body)) != want:
		return fmt.Errorf("the answer is %s, and not from the Service's pod", response.Status)
	}
	return nil
}

func explainIngress(what string, controller corev1.Pod, err error) Problem {
	node := kube.NodeOf(controller)
	_, port := httpAddress(controller)
	why := err.Error()
	if trouble := kube.PodTrouble(controller); trouble != "" {
		why = trouble
	}
	return Problem{
		To: node, Port: tcpPort(port),
		Cause: fmt.Sprintf("%s does not work on port %s of %s: %s", what, tcpPort(port), node, why),
		Fix: fmt.Sprintf("read `kubectl -n %s logs %s`, and check that nothing else uses the port",
			controller.Namespace, controller.Name),
	}
}
