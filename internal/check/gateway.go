package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/templates"
)

// A gatewayObject has the fields of a Gateway and of an HTTPRoute that the check sets.
type gatewayObject struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            gatewaySpec       `json:"spec"`
}

type gatewaySpec struct {
	GatewayClassName string      `json:"gatewayClassName,omitempty"`
	Listeners        []listener  `json:"listeners,omitempty"`
	ParentRefs       []reference `json:"parentRefs,omitempty"`
	Rules            []routeRule `json:"rules,omitempty"`
}

type listener struct {
	Name     string `json:"name"`
	Protocol string `json:"protocol"`
	Port     int    `json:"port"`
	Hostname string `json:"hostname"`
}

type reference struct {
	Name string `json:"name"`
	Port int    `json:"port,omitempty"`
}

type routeRule struct {
	BackendRefs []reference `json:"backendRefs"`
}

// checkGateway requests an HTTPRoute from each pod of the ingress controller.
func checkGateway(ctx context.Context, r *run, m mesh, found paths) Result {
	f := newFindings("gateway")
	if len(m.pods) == 0 {
		return f.skipAll(noNetwork)
	}
	host := "gateway." + ingressHost(r.namespace)
	err := errors.Join(
		applyGatewayObject(ctx, r, "Gateway", gatewaySpec{
			GatewayClassName: templates.GatewayClass,
			Listeners:        []listener{{"http", "HTTP", r.Config.Ingress.HTTPPort, host}},
		}),
		applyGatewayObject(ctx, r, "HTTPRoute", gatewaySpec{
			ParentRefs: []reference{{Name: serviceName}}, Rules: []routeRule{{[]reference{{serviceName, servicePort}}}},
		}))
	if err != nil {
		f.fail(Problem{Cause: err.Error(), Fix: "run `slipway up`, which installs the definitions"})
		return f.result(0, "")
	}
	asked := askControllers(ctx, r, f, m, found, route{"an HTTPRoute", host})
	return f.result(len(asked), "an HTTPRoute, through the controller on "+counted(len(asked), "node"))
}

func applyGatewayObject(ctx context.Context, r *run, kind string, spec gatewaySpec) error {
	ref := templates.Ref{APIVersion: "gateway.networking.k8s.io/v1", Kind: kind, Namespace: r.namespace, Name: serviceName}
	encoded, err := json.Marshal(gatewayObject{
		metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: kind},
		metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}, spec,
	})
	if err == nil {
		err = r.API.Apply(ctx, templates.Object{Ref: ref, JSON: encoded})
	}
	if err != nil {
		return fmt.Errorf("create %s: %w", ref, err)
	}
	return nil
}
