//go:build lab

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"
)

const twoReplicas = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 4
      containers:
        - name: web
          image: ` + busybox + `
          command: [sh, -c, "echo ok >/tmp/index.html; exec httpd -f -h /tmp"]
          readinessProbe: {httpGet: {port: 80}, periodSeconds: 1, timeoutSeconds: 3}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 80, nodePort: 30080}]}
`

// askWeb calls the Service of twoReplicas through one node.
func askWeb(client *http.Client, host int) error {
	response, err := client.Get(fmt.Sprintf("http://10.77.0.%d:30080", 10+host))
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("h%d answered %s", host, response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

// awaitWeb waits until the Service answers through every node.
// kube-proxy may write its rules over a second after a rollout is complete.
func (c *cluster) awaitWeb(t *testing.T) {
	t.Helper()
	client := c.client()
	for host := 1; host <= c.hosts; host++ {
		eventually(t, 30*time.Second, func() result {
			if err := askWeb(client, host); err != nil {
				return result{stderr: err.Error(), code: 1}
			}
			return result{}
		}, anything)
	}
}

// whileServing asks the Service five times a second, through each node in turn. Every request must be answered.
func (c *cluster) whileServing(t *testing.T, work func()) {
	stop, stopped := make(chan struct{}), make(chan struct{})
	var asked, unanswered int
	began := time.Now()
	go func() {
		defer close(stopped)
		for client := c.client(); ; asked++ {
			select {
			case <-stop:
				return
			case <-time.After(200 * time.Millisecond):
			}
			first := askWeb(client, 1+asked%c.hosts)
			if first == nil {
				continue
			}
			// As a load balancer would, it tries another node if one fails.
			if second := askWeb(client, 1+(asked+1)%c.hosts); second != nil {
				t.Logf("no answer at %s, %s into the work: %v; then %v",
					time.Now().UTC().Format("15:04:05.000"), time.Since(began).Round(time.Millisecond), first, second)
				unanswered++
			}
		}
	}()
	defer func() {
		close(stop)
		<-stopped
		if t.Logf("the Service left %d of %d requests unanswered", unanswered, asked); unanswered > 0 || asked == 0 {
			t.Fail()
		}
	}()
	work()
}
