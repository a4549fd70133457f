package templates

import (
	"fmt"
	"testing"
)

func TestAnObjectsKeyIgnoresItsVersionAndTheDefaultNamespace(t *testing.T) {
	key := Ref{"apps/v1", "Deployment", "default", "a"}.Key()
	for ref, same := range map[Ref]bool{
		{"apps/v2", "Deployment", "", "a"}:      true,
		{"other/v1", "Deployment", "", "a"}:     false,
		{"apps/v1", "Deployment", "other", "a"}: false,
	} {
		if (ref.Key() == key) != same {
			t.Errorf("%s has the key %s", ref, ref.Key())
		}
	}
}

func TestImagesAreFoundInACronJob(t *testing.T) {
	const pod = `{"initContainers": [{"image": "a"}], "containers": [{"image": "b"}]}`
	o := Object{JSON: []byte(`{"spec": {"jobTemplate": {"spec": {"template": {"spec": ` + pod + `}}}}}`)}
	if got := fmt.Sprint(o.Images()); got != "[a b]" {
		t.Errorf("got %s", got)
	}
}
