package addons

import (
	"fmt"

	"github.com/slipway-k8s/slipway/templates"
)

// gatewayAPI is the published definitions, and a class for Traefik.
func gatewayAPI(v Values) ([]templates.Object, error) {
	var objects []templates.Object
	for _, manifest := range v.GatewayAPI {
		definitions, err := templates.Parse(manifest)
		if err != nil {
			return nil, fmt.Errorf("read a definition of the Gateway API: %w", err)
		}
		objects = append(objects, definitions...)
	}
	class, err := render("gateway-api.yaml", templates.GatewayClass)
	return append(objects, class...), err
}
