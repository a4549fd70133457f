package config

// LocalPath is the provider of volumes that are folders on a node. It is also the name of its StorageClass.
const LocalPath = "local-path"

// Volumes is the built-in provider of volumes.
type Volumes struct {
	Provider     string `json:"provider" default:"none" doc:"local-path, whose volumes are folders on one node, or none."`
	Path         string `json:"path" doc:"Folder on each node in which new volumes are created. Default: /opt/local-path-provisioner, under prefix_path."`
	DefaultClass *bool  `json:"default_class" default:"true" doc:"Give the class local-path to a claim that has no class."`
}

func (s Volumes) validate(r *report) {
	oneOf(r, "storage.provider", s.Provider, LocalPath, None)
	if s.Path != "" {
		validateOwnFolder(r, "storage.path", s.Path)
	}
	if s.Path != "" && s.Provider == None && r.lines["storage.provider"] == 0 {
		r.warnf("storage.path", "has no effect: set storage.provider to local-path")
	}
}

// VolumesPath is the folder in which a node has the volumes of local-path.
func (c *Config) VolumesPath() string {
	if c.Storage.Path != "" {
		return c.Storage.Path
	}
	return c.HostPath("/opt/local-path-provisioner")
}
