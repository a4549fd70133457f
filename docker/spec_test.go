package docker

import (
	"slices"
	"strings"
	"testing"
)

func TestDifferencesNameThePartAndNotItsValue(t *testing.T) {
	base := func() Spec {
		return Spec{
			Name: "a", Image: "i:1", Command: []string{"/a", "--x=1", "--y=1", "--y=2"}, FirstStart: []string{"--peers=a"},
			Env: []string{"A=1", "B=hunter2"}, Binds: []string{"/a:/a"}, Reads: map[string]string{"/f": "1"},
		}
	}
	for want, change := range map[string]func(*Spec){
		"":           func(s *Spec) { s.FirstStart = nil; slices.Reverse(s.Env) },
		"image":      func(s *Spec) { s.Image = "i:2" },
		"--x":        func(s *Spec) { s.Command = slices.Delete(s.Command, 1, 2) },
		"--y":        func(s *Spec) { slices.Reverse(s.Command[2:]) },
		"command":    func(s *Spec) { s.Command[0] = "/b" },
		"$B":         func(s *Spec) { s.Env[1] = "B=other" },
		"bind /b:/b": func(s *Spec) { s.Binds = append(s.Binds, "/b:/b") },
		"/f":         func(s *Spec) { s.Reads["/f"] = "2" },
		"privileges": func(s *Spec) { s.Privileged = true },
	} {
		changed := base()
		change(&changed)
		if got := strings.Join(changed.Differences(base().AsCreated()), ","); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if label := base().AsCreated().Labels[fingerprintLabel]; strings.Contains(label, "hunter2") {
		t.Errorf("the label holds a value: %s", label)
	}
}

func TestLastWordsDigOutAnErrorAboveUsage(t *testing.T) {
	for _, burial := range []string{"Usage:", "goroutine 7 [running]:"} {
		if got := errorLines("Error: no\n" + burial + "\n" + strings.Repeat("  more\n", 50)); got != "  | Error: no" {
			t.Errorf("got %q", got)
		}
	}
}

func TestImageSetKnowsSpellings(t *testing.T) {
	const digest = "@sha256:0000000000000000000000000000000000000000000000000000000000000000"
	set := ImageSet{}
	set.Add("busybox:1")
	set.Add("r.example/a" + digest)
	if !set.Has("docker.io/library/busybox:1") || !set.Has("r.example/a:v1"+digest) || set.Has("busybox") {
		t.Errorf("got %v", set)
	}
}
