// Package templates owns the manifests of the built-in add-ons, and renders them from typed values.
package templates

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"

	"github.com/slipway-k8s/slipway/config"
)

//go:embed manifests
var manifests embed.FS

// The add-ons' workloads, all in one namespace.
const (
	Namespace     = "kube-system"
	ConfigMap     = "slipway-config"
	DNSDeployment = "coredns"
)

// StampAnnotation holds [Values.Stamp] on each of the add-ons' pods.
const StampAnnotation = "slipway-k8s.github.io/stamp"

// An Object is one Kubernetes object.
type Object struct {
	APIVersion, Kind string
	Namespace, Name  string
	JSON             []byte
}

func (o Object) String() string {
	return o.Kind + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// Values are what the manifests depend on.
type Values struct {
	Config *config.Config
	Images config.Images
	// KubeletClient is the user as which the API server calls kubelets.
	KubeletClient string
	// DNSTolerations are the taints that DNS must bear to run anywhere.
	DNSTolerations []config.Taint
	// Stamp restarts the pods when it changes.
	Stamp string
}

// Render returns the objects of every add-on, each after those that it needs.
func Render(v Values) ([]Object, error) {
	objects, err := render("rbac.yaml", v)
	var more []Object
	if err == nil && v.Config.Network.Plugin != config.None {
		more, err = render("flannel.yaml", flannelValues(v))
		objects = append(objects, more...)
	}
	if err == nil && v.Config.DNS.Provider != config.None {
		more, err = render("coredns.yaml", dnsValues(v))
		objects = append(objects, more...)
	}
	return objects, err
}

// Applied returns the ConfigMap that holds the cluster file, without its secrets.
func Applied(c *config.Config) (Object, error) {
	text, err := c.Shareable()
	if err != nil {
		return Object{}, err
	}
	objects, err := render("config.yaml", text)
	if err != nil {
		return Object{}, err
	}
	return objects[0], nil
}

// render fills a manifest. Each value goes through the json function, so text stays text.
func render[T any](name string, values T) ([]Object, error) {
	manifest, err := template.New(name).Funcs(template.FuncMap{"json": toJSON}).ParseFS(manifests, "manifests/"+name)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	var text bytes.Buffer
	if err := manifest.Execute(&text, values); err != nil {
		return nil, fmt.Errorf("render %s: %w", name, err)
	}
	var objects []Object
	for document := range bytes.SplitSeq(text.Bytes(), []byte("\n---\n")) {
		encoded, err := yaml.YAMLToJSONStrict(document)
		if err != nil {
			return nil, fmt.Errorf("render %s: %w", name, err)
		}
		var head struct {
			APIVersion, Kind string
			Metadata         struct{ Namespace, Name string }
		}
		if err := json.Unmarshal(encoded, &head); err != nil {
			return nil, fmt.Errorf("render %s: %w", name, err)
		}
		objects = append(objects, Object{head.APIVersion, head.Kind, head.Metadata.Namespace, head.Metadata.Name, encoded})
	}
	return objects, nil
}

func toJSON(value any) (string, error) {
	encoded, err := json.Marshal(value)
	return string(encoded), err
}
