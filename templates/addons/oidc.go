package addons

import (
	"slices"

	"github.com/slipway-k8s/slipway/templates"
)

// A roleBinding has all the groups that have one role in one place.
type roleBinding struct {
	Name, Namespace, Role string
	Groups                []string
}

// oidcBindings names each binding after its role, since the role of a binding cannot change.
func oidcBindings(v Values) ([]templates.Object, error) {
	oidc := v.Config.Authentication.OIDC
	var bindings []roleBinding
	for _, wanted := range oidc.Bindings {
		i := slices.IndexFunc(bindings, func(b roleBinding) bool {
			return b.Role == wanted.ClusterRole && b.Namespace == wanted.Namespace
		})
		if i < 0 {
			i = len(bindings)
			bindings = append(bindings, roleBinding{
				Name: templates.OIDCBindingPrefix + wanted.ClusterRole, Namespace: wanted.Namespace, Role: wanted.ClusterRole,
			})
		}
		bindings[i].Groups = append(bindings[i].Groups, oidc.GroupsPrefix+wanted.Group)
	}
	return render("oidc.yaml", bindings)
}
