package addon

import (
	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/templates"
)

// ApplyUsers applies the user's manifests and charts.
// A chart may need the plain objects, and the custom resources may need a chart.
func ApplyUsers(b *plan.Builder, in phase.Input) error {
	objects, charts := in.Desired.UserObjects, in.Actual.Sources.Charts
	if in.APIUnseen() {
		if len(objects)+len(charts) > 0 {
			b.PlanLater("apply", "your manifests and charts", "the API does not answer yet")
		}
		return nil
	}
	plain := func(r templates.Ref) bool { return kube.Native(r) && !goesFirst(r) }
	custom := func(r templates.Ref) bool { return !kube.Native(r) && !goesFirst(r) }
	var releases []plan.Step
	for _, chart := range charts {
		releases = append(releases, chartSteps(in, chart)...)
	}
	b.Add("Your definitions and namespaces", Applies(in, Select(objects, goesFirst)...)...)
	b.AddInOrder("Your manifests", Applies(in, Select(objects, plain)...)...)
	b.AddInOrder("Your charts", releases...)
	b.AddInOrder("Your custom resources", Applies(in, Select(objects, custom)...)...)
	return nil
}

func chartSteps(in phase.Input, chart helm.Chart) []plan.Step {
	release := Release{
		Chart: chart, Action: "upgrade", Reason: chart.String(), Timeout: in.Config.AddonTimeout.Value(),
		NoWait: len(in.Online) < max(1, len(in.Desired.Nodes)),
	}
	switch installed := installedRelease(in, chart.Ref()); {
	case installed == nil:
		release.Action = "install"
	case installed.Sum == "":
		release.Reason += "; someone else installed it, and the values in cluster.yml replace theirs"
	case !installed.Deployed:
		release.Reason += "; it is " + installed.Status
	case installed.Sum == chart.Sum:
		return awaitRelease(in, installed)
	default:
		release.Reason += "; the chart or its values changed"
	}
	return []plan.Step{release}
}

func installedRelease(in phase.Input, r helm.Release) *helm.Installed {
	if in.Actual.API == nil {
		return nil
	}
	return in.Actual.API.Releases[r]
}

// awaitRelease waits for the workloads of an installed chart that are not ready.
func awaitRelease(in phase.Input, installed *helm.Installed) []plan.Step {
	if !podsCanBeReady(in) || len(in.Deferred) > 0 {
		return nil
	}
	var steps []plan.Step
	for _, o := range installed.Objects {
		if why := installed.Waiting[o.Ref]; why != "" {
			steps = append(steps, AwaitRollout{Object: o.Ref, Timeout: in.Config.AddonTimeout.Value(), Reason: why})
		}
	}
	return steps
}
