package addons

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

// calico adjusts Calico's published manifest, for the plugin calico or canal.
func calico(v Values) ([]templates.Object, error) {
	objects, err := templates.Parse(v.Calico)
	for i := 0; err == nil && i < len(objects); i++ {
		switch o := &objects[i]; o.Kind {
		case "ConfigMap":
			err = edit(o, v.calicoSettings)
		case "DaemonSet":
			err = edit(o, v.calicoNode)
		case "Deployment":
			err = edit(o, v.calicoControllers)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("adjust Calico's manifest: %w", err)
	}
	return objects, nil
}

func edit[T any](o *templates.Object, change func(*T)) (err error) {
	var typed T
	if err := json.Unmarshal(o.JSON, &typed); err != nil {
		return err
	}
	change(&typed)
	o.JSON, err = json.Marshal(typed)
	return err
}

func (v Values) calicoSettings(settings *corev1.ConfigMap) {
	network := v.Config.Network
	settings.Data["veth_mtu"] = v.vethMTU()

	if plugins := settings.Data["cni_network_config"]; v.Adopted && !strings.Contains(plugins, `"bandwidth"`) {
		settings.Data["cni_network_config"] = withBandwidthPlugin(plugins)
	}
	if network.Plugin == config.Canal {
		settings.Data["net-conf.json"], settings.Data["canal_iface"] = netConf(v.Config), network.Iface()
	}
	const ipam = `"type": "calico-ipam"`
	if v4, v6 := v.podRanges(); v6 != "" {
		settings.Data["cni_network_config"] = strings.Replace(settings.Data["cni_network_config"], ipam,
			fmt.Sprintf(`%s, "assign_ipv4": "%t", "assign_ipv6": "true"`, ipam, v4 != ""), 1)
	}
}

// vethMTU is 0 if Calico is to find the MTU out, which it can only for a tunnel of its own.
func (v Values) vethMTU() string {
	if network := v.Config.Network; network.Plugin == config.Canal {
		return strconv.Itoa(cmp.Or(network.MTU, v.CanalMTU))
	}
	return strconv.Itoa(v.Config.Network.MTU)
}

func (v Values) podRanges() (v4, v6 string) {
	for _, pods := range v.Config.PodCIDRs() {
		if pods.Addr().Is4() {
			v4 = pods.String()
		} else {
			v6 = pods.String()
		}
	}
	return v4, v6
}

func (v Values) calicoNode(set *appsv1.DaemonSet) {
	network, spec := v.Config.Network, &set.Spec.Template.Spec
	placed := v.place("", network.Options[strings.ReplaceAll(set.Name, "-", "_")+"_priority_class_name"], "1",
		network.Placement)
	v.calicoPods(&set.Spec.Template, placed)
	set.Spec.Template.Annotations[configAnnotation] = hashOf(netConf(v.Config), network.Iface(), v.vethMTU())
	spec.NodeSelector, spec.Affinity = placed.NodeSelector, placed.Affinity
	set.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{
		Type:          appsv1.DaemonSetUpdateStrategyType(placed.Strategy.Type),
		RollingUpdate: (*appsv1.RollingUpdateDaemonSet)(placed.Strategy.RollingUpdate),
	}
	for i := range spec.Containers {
		switch c := &spec.Containers[i]; {
		case c.Name == "calico-node" && network.Plugin == config.Calico:
			setEnv(c, v.calicoPools())
		case c.Name == "kube-flannel" && network.Iface() == "" && !v.TunnelOnDefaultRoute:
			c.Env = append(c.Env, corev1.EnvVar{
				Name:      "HOST_IP",
				ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.hostIP"}},
			})
			c.Command = append(c.Command, "--iface=$(HOST_IP)")
		}
	}
}

func (v Values) calicoPools() map[string]string {
	method := "kubernetes-internal-ip"
	if name := v.Config.Network.Iface(); name != "" {
		method = "interface=^" + regexp.QuoteMeta(name) + "$"
	}
	v4, v6 := v.podRanges()
	env := map[string]string{"CALICO_IPV4POOL_CIDR": v4, "IP_AUTODETECTION_METHOD": method}
	if v4 == "" {
		env = map[string]string{"IP": "none", "CALICO_ROUTER_ID": "hash"}
	}
	if v6 != "" {
		maps.Copy(env, map[string]string{
			"IP6": "autodetect", "IP6_AUTODETECTION_METHOD": method, "FELIX_IPV6SUPPORT": "true",
			"CALICO_IPV6POOL_CIDR": v6, "CALICO_IPV6POOL_NAT_OUTGOING": "true",
		})
	}
	return env
}

func setEnv(c *corev1.Container, env map[string]string) {
	c.Env = slices.DeleteFunc(c.Env, func(variable corev1.EnvVar) bool { return env[variable.Name] != "" })
	for _, name := range slices.Sorted(maps.Keys(env)) {
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: env[name]})
	}
}

func (v Values) calicoControllers(d *appsv1.Deployment) {
	placed := v.place("", v.Config.Network.Options["calico_kube_controllers_priority_class_name"], "1",
		v.Config.Network.Placement)
	v.calicoPods(&d.Spec.Template, placed)
	d.Spec.Template.Spec.Tolerations = placed.Tolerations
}

func (v Values) calicoPods(template *corev1.PodTemplateSpec, placed pods) {
	template.Annotations = map[string]string{templates.StampAnnotation: placed.Stamp}
	spec := &template.Spec
	spec.PriorityClassName = cmp.Or(placed.PriorityClass, spec.PriorityClassName)
	images := map[string]string{
		"node": v.Images.CalicoNode, "cni": v.Images.CalicoCNI, "kube-controllers": v.Images.CalicoControllers,
		"flannel": v.Images.Flannel,
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i, c := range containers {
			name, _, _ := strings.Cut(path.Base(c.Image), ":")
			containers[i].Image = cmp.Or(images[name], c.Image)
		}
	}
}

const configAnnotation = "slipway-k8s.github.io/config"
