package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Ingress is the ingress controller.
type Ingress struct {
	Provider      string            `json:"provider" default:"traefik" doc:"traefik or none. The value nginx also installs Traefik."`
	NetworkMode   string            `json:"network_mode" default:"hostPort" doc:"hostPort, hostNetwork, or none to put a Service of your own in front."`
	HTTPPort      int               `json:"http_port" default:"80" doc:"HTTP port on each node that runs the controller."`
	HTTPSPort     int               `json:"https_port" default:"443" doc:"HTTPS port on each node that runs the controller."`
	DefaultClass  *bool             `json:"default_ingress_class" default:"true" doc:"Give the class nginx to an Ingress that has no class."`
	PublishStatus *bool             `json:"publish_status" doc:"Put the controller's addresses in the status of each Ingress and Gateway. Default: true, except in a cluster that an earlier release created."`
	GatewayAPI    bool              `json:"gateway_api" doc:"Install the definitions of the Gateway API, and the GatewayClass traefik."`
	DNSPolicy     string            `json:"dns_policy" doc:"DNS policy of the controller's pods."`
	PriorityClass string            `json:"nginx_ingress_controller_priority_class_name" doc:"Priority class of the controller's pods."`
	Options       map[string]string `json:"options" doc:"ingress-nginx's options. Slipway translates them for Traefik, and reports each option that Traefik has no equivalent for."`
	ExtraArgs     map[string]string `json:"extra_args" doc:"Traefik's flags, without the leading dashes."`
	ExtraEnvs     []Object          `json:"extra_envs" doc:"Environment variables, in the format of a container's env."`
	ExtraVolumes  []Object          `json:"extra_volumes" doc:"Volumes, in the format of a pod's volumes. The pods run in kube-system."`
	ExtraMounts   []Object          `json:"extra_volume_mounts" doc:"Mounts of these volumes, in the format of a container's volumeMounts."`
	Placement
}

// Flags returns Traefik's flags for options and extra_args, and the keys that have no counterpart in Traefik.
func (i Ingress) Flags() (flags map[string]string, lost []string) {
	flags = map[string]string{}
	for name, value := range i.Options {
		if !translateOption(name, value, flags) {
			lost = append(lost, "options."+name)
		}
	}
	for flag, value := range flags {
		if value == everyPeer {
			flags[flag] = cmp.Or(i.Options["proxy-real-ip-cidr"], everyPeer)
		}
	}
	for name, value := range i.ExtraArgs {
		// ingress-nginx's flags are words with dashes between; Traefik's have dots, or are one word.
		if first, _, _ := strings.Cut(name, "."); strings.Contains(first, "-") || len(name) == 1 {
			lost = append(lost, "extra_args."+name)
		} else {
			flags[strings.ToLower(name)] = cmp.Or(value, "true")
		}
	}
	return flags, lost
}

func translateOption(name, value string, flags map[string]string) bool {
	const provider = "providers.kubernetesingressnginx."
	onBoth := func(flag, value string) {
		flags["entrypoints.web."+flag], flags["entrypoints.websecure."+flag] = value, value
	}
	on, _ := parseBool(value)
	switch same := provider + strings.ReplaceAll(name, "-", ""); name {
	case "proxy-body-size", "client-body-buffer-size", "proxy-buffer-size":
		size := regexp.MustCompile(`^(\d{1,9})([kmg]?)$`).FindStringSubmatch(strings.ToLower(value))
		if size == nil {
			return false
		}
		n, _ := strconv.ParseInt(size[1], 10, 64)
		flags[same] = fmt.Sprint(n << map[string]int{"k": 10, "m": 20, "g": 30}[size[2]])
	case "proxy-buffering", "proxy-request-buffering", "allow-snippet-annotations", "allow-cross-namespace-resources",
		"strict-validate-path-type":
		flags[same] = strconv.FormatBool(on)
	case "proxy-connect-timeout", "proxy-read-timeout", "proxy-send-timeout", "proxy-buffers-number",
		"proxy-next-upstream", "proxy-next-upstream-tries",
		"proxy-next-upstream-timeout", "upstream-keepalive-timeout", "custom-http-errors", "global-auth-url",
		"global-allowed-response-headers":
		flags[same] = value
	case "use-forwarded-headers", "use-proxy-protocol":
		// As in ingress-nginx, every peer is trusted unless proxy-real-ip-cidr limits them.
		if flag := strings.ReplaceAll(strings.TrimPrefix(name, "use-"), "-", ""); on {
			onBoth(flag+".trustedips", everyPeer)
		}
	case "proxy-real-ip-cidr":
	default:
		return false
	}
	return true
}

const everyPeer = "0.0.0.0/0,::/0"

// Guards returns the keys that limit access under ingress-nginx, and that Traefik has no counterpart for.
func (i Ingress) Guards() []string {
	_, lost := i.Flags()
	guard := regexp.MustCompile(`source-range|^options\.(block-|global-auth)|modsecurity|owasp|snippet$|` +
		`^extra_args\.watch-namespace`)
	return slices.DeleteFunc(slices.Sorted(slices.Values(lost)), func(key string) bool {
		return !guard.MatchString(key)
	})
}

func (c *Config) validateIngress(r *report) {
	i := c.Ingress
	if i.Provider == "nginx" {
		r.advisef("ingress.provider", "ingress-nginx is retired: an adopted cluster keeps it until you set traefik, "+
			"and any other cluster gets Traefik for the class nginx")
	} else {
		oneOf(r, "ingress.provider", i.Provider, "traefik", None)
	}
	if i.Provider == None {
		if i.GatewayAPI {
			r.errorf("ingress.gateway_api", "needs the built-in controller: set ingress.provider to traefik")
		}
		return
	}
	oneOf(r, "ingress.network_mode", i.NetworkMode, "hostPort", "hostNetwork", None)
	for key, port := range map[string]int{"http_port": i.HTTPPort, "https_port": i.HTTPSPort} {
		if !isPort(strconv.Itoa(port)) || key == "https_port" && port == i.HTTPPort {
			r.errorf("ingress."+key, "%d is not a valid port, or is also the other ingress port: "+
				"use two different ports from 1 to 65535", port)
		}
	}
	_, lost := i.Flags()
	for _, key := range lost {
		switch guards := slices.Contains(i.Guards(), key); {
		case guards && i.Provider != "nginx" && !c.Unset("ingress.provider"):
			r.errorf("ingress."+key, "guards access, and Traefik has no counterpart: "+
				"move the rule to each Ingress or to a firewall, and remove it")
		case guards:
			// Only a run can tell whether nginx is there.
			r.warnf("ingress."+key, "guards access, and Traefik has no counterpart: "+
				"`slipway up` refuses this key, unless the cluster was adopted and still runs nginx")
		default:
			r.warnf("ingress."+key, "is a setting of ingress-nginx, and Traefik has no counterpart: "+
				"remove it, or put a Traefik flag in extra_args")
		}
	}
	for n, object := range i.ExtraEnvs {
		validateObject[corev1.EnvVar](r, item("ingress.extra_envs", n), object)
	}
	for n, object := range i.ExtraVolumes {
		validateObject[corev1.Volume](r, item("ingress.extra_volumes", n), object)
	}
	for n, object := range i.ExtraMounts {
		validateObject[corev1.VolumeMount](r, item("ingress.extra_volume_mounts", n), object)
	}
	i.validatePlacement(r, "ingress")
}
