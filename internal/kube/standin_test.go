package kube

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"
)

// standIn returns a client of a stand-in API server, which answers each request with a status code and JSON.
func standIn(t *testing.T, answer func(*http.Request) (int, string)) *Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, body := answer(r)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = w.Write([]byte(body))
	}))
	t.Cleanup(server.Close)
	c := &Client{transport: &http.Transport{}}
	if err := c.use(&rest.Config{Host: server.URL, QPS: -1}, server.Client()); err != nil {
		t.Fatal(err)
	}
	return c
}

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}
