package templates

// A SitePod is a static pod on an edge node, as far as a NetworkPolicy can select it. The state stores it.
type SitePod struct {
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Labels    map[string]string `json:"labels,omitempty"`
}

func (p SitePod) String() string { return p.Namespace + "/" + p.Name }
