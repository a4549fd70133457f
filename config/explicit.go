package config

import (
	"reflect"
	"regexp"
	"strings"
)

// isPlaceholder is true of a variable that a pipeline should have replaced: ${NAME}, $(NAME), ${{ name }} or {{ name
// }}.
func isPlaceholder(text string) bool {
	placeholder := regexp.MustCompile(`^(\$\{[A-Za-z_][^{}]*\}|\$\([A-Za-z_][\w.]*\)|\$?\{\{[^{}]+\}\})$`)
	return placeholder.MatchString(text)
}

func placeholderFix(path string) string {
	return "Slipway does not expand variables; to take the value from the environment, " +
		"give the variable's name in " + lastKey(path) + "_env"
}

// A writtenZero is a number that the file sets to 0.
type writtenZero struct {
	path  string
	value reflect.Value
}

// reportReplacedZeros reports each 0 that a default has replaced. RKE writes 0 for a number that is unset, so most keys
// must read it that way.
func (r *report) reportReplacedZeros() {
	for _, zero := range r.zeros {
		switch {
		case zero.value.IsZero():
		case zero.path == "ingress.http_port" || zero.path == "ingress.https_port":
			// `rke config` writes these into every file, and 0 is not a port.
		case strings.HasSuffix(zero.path, ".replicas"):
			r.errorf(zero.path, "cannot be 0: write 1 or more, or remove the key")
		default:
			r.advisef(zero.path, "0 means unset here, as it did in RKE, so the value is %v", zero.value)
		}
	}
}
