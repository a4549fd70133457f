package check

import "slices"

// The reasons that several checks have for skipping.
const (
	noPods      = "no pod runs"
	noNetwork   = "no pod runs on a node that has the pod network"
	onEdge      = "pods on an edge node have a network of their own, which is not tested"
	withoutExec = "exec does not work there, so nothing was tried from there"
	withoutPath = "no working path through the pod network was found to try it on"
)

// allPairsUpTo is the most pods among which every pair is tried.
const allPairsUpTo = 8

// A mesh is the pods that share the pod network.
type mesh struct {
	pods []*pod
	// backend is the one pod behind the Service. It is nil if there are no pods.
	backend *pod
	// edges names the edge nodes, whose pods are not in the mesh.
	edges []string
}

func newMesh(pods []*pod) mesh {
	var m mesh
	for _, p := range pods {
		if p.node.Edge {
			m.edges = append(m.edges, p.node.Name)
		} else {
			m.pods = append(m.pods, p)
		}
	}
	if len(m.pods) > 0 {
		m.backend = m.pods[max(0, slices.IndexFunc(m.pods, (*pod).canExec))]
	}
	return m
}

// peersOf lists the pods that a pod connects to. In a large mesh, these are two near pods and two far pods, which also
// connect to it, and the backend.
func (m mesh) peersOf(i int) []*pod {
	n := len(m.pods)
	if n <= allPairsUpTo {
		return slices.Delete(slices.Clone(m.pods), i, i+1)
	}
	var peers []*pod
	for _, offset := range []int{1, n - 1, n / 3, n - n/3} {
		peers = append(peers, m.pods[(i+offset)%n])
	}
	if m.pods[i] != m.backend && !slices.Contains(peers, m.backend) {
		peers = append(peers, m.backend)
	}
	return peers
}

// newFindings starts a check that runs from the mesh's pods, with the nodes that it must skip.
func (m mesh) newFindings(name string) *findings {
	f := newFindings(name)
	if len(m.edges) > 0 {
		f.skip(onEdge, m.edges...)
	}
	for _, p := range m.pods {
		if !p.canExec() {
			f.skip(withoutExec, p.node.Name)
		}
	}
	return f
}

// A path leads from one pod to another.
type path struct{ from, to *pod }

// paths says whether a small request passed, for each path that was tried.
type paths map[path]bool

// broken reports whether a request failed in either direction.
func (all paths) broken(a, b *pod) bool {
	there, triedThere := all[path{a, b}]
	back, triedBack := all[path{b, a}]
	failedThere, failedBack := triedThere && !there, triedBack && !back
	return failedThere || failedBack
}

// connect reports whether two pods are known to reach each other.
func (all paths) connect(a, b *pod) bool {
	worked := a == b || all[path{a, b}] || all[path{b, a}]
	return worked && !all.broken(a, b)
}

// onePerPair keeps the first failure between each two pods.
func onePerPair(failures []outcome) []outcome {
	seen := map[path]bool{}
	return slices.DeleteFunc(failures, func(o outcome) bool {
		repeated := seen[path{o.from, o.to}] || seen[path{o.to, o.from}]
		seen[path{o.from, o.to}] = true
		return repeated
	})
}
