package plan

import (
	"fmt"
	"strings"
)

// ShortList lists the first names, and counts the rest.
func ShortList(names []string) string {
	const most = 6
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// A Failure is an error that names its host and step.
type Failure struct {
	Host, Step string
	Err        error
}

func (f *Failure) Error() string {
	if f.Host == "" {
		return f.Step + ": " + f.Err.Error()
	}
	return f.Host + ": " + f.Step + ": " + f.Err.Error()
}

func (f *Failure) Unwrap() error { return f.Err }

// Refuse is the error of a host that fails a check, before anything has changed.
func Refuse(host string, cause error) error { return &Failure{Host: host, Step: "check", Err: cause} }

// Flatten lists the errors that [errors.Join] has joined, at any depth.
func Flatten(err error) []error {
	if err == nil {
		return nil
	}
	joined, isList := err.(interface{ Unwrap() []error }) //nolint:errorlint // a wrapped list is one error
	if !isList {
		return []error{err}
	}
	var all []error
	for _, one := range joined.Unwrap() {
		all = append(all, Flatten(one)...)
	}
	return all
}
