package kube

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestALeaseIsReleasedOnlyIfItsHolderIsTheSame(t *testing.T) {
	var sent string
	c := standIn(t, func(r *http.Request) (int, string) {
		body, _ := io.ReadAll(r.Body)
		sent = r.Method + " " + r.URL.Path + " " + string(body)
		return http.StatusOK, "{}"
	})
	const want = `/namespaces/kube-system/leases/kube-scheduler [{"op":"test","path":"/spec/holderIdentity","value":"h\"1"},` +
		`{"op":"replace","path":"/spec/holderIdentity","value":""}]`
	if err := c.ReleaseLease(t.Context(), "kube-scheduler", `h"1`); err != nil || !strings.HasSuffix(sent, want) {
		t.Error(sent, err)
	}
}
