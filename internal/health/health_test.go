package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPressureIsAProblem(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "h2"},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue},
			{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse},
			{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue, Message: "kubelet has disk pressure"},
		}}}
	if got := OfNode(node); !slices.Equal(got, []string{"h2 has DiskPressure: kubelet has disk pressure"}) {
		t.Error(got)
	}
}

func TestEachNodeTriesOneOther(t *testing.T) {
	var nodes []*corev1.Node
	for i := range 3 {
		nodes = append(nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{
				Name:        fmt.Sprint("h", i),
				Annotations: map[string]string{"flannel.alpha.coreos.com/backend-type": "vxlan"},
			},
			Spec: corev1.NodeSpec{PodCIDR: fmt.Sprintf("10.42.%d.0/24", i)},
		})
	}
	nodes[1].Annotations = nil
	if got := fmt.Sprint(Paths(nodes, nil)); got != "[{h0 h2 10.42.2.0:10250} {h1 h2 10.42.2.0:10250} {h2 h0 "+
		"10.42.0.0:10250}]" {
		t.Error(got)
	}
}

func TestARefusalHasCrossedTheNetwork(t *testing.T) {
	for answer, want := range map[string]string{
		"connect failed (Connection refused)": "", "deadline exceeded": "from a to b: open port 8472/udp",
	} {
		got := Path{From: "a", To: "b"}.Try(t.Context(), func(context.Context, string) (net.Conn, error) {
			return nil, errors.New(answer)
		}, 8472)
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q", answer, got)
		}
	}
}
