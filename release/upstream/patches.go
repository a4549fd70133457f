package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// A version is a tag such as v1.9.1-k0s.1. Its series, "v1.9" with "-k0s.", is what a patch leaves as it is.
type version struct {
	series       string
	patch, build int
}

func parseTag(tag string) version {
	parts := regexp.MustCompile(`^(v?\d+\.\d+)(?:\.(\d{1,6}))?(?:(-.+\.)(\d{1,6})|(-.+))?$`).FindStringSubmatch(tag)
	if parts == nil {
		return version{}
	}
	patch, _ := strconv.Atoi(parts[2]) // without a number, it is 0
	build, _ := strconv.Atoi(parts[4])
	return version{series: parts[1] + parts[3] + parts[5], patch: patch, build: build}
}

func (v version) isPatchOf(old version) bool {
	isNewer := v.patch > old.patch || v.patch == old.patch && v.build > old.build
	return v.series == old.series && isNewer
}

// newestPatch returns the newest of the tags that is in the series of the current tag.
func newestPatch(current string, tags []string) (string, error) {
	newest, published := current, false
	for _, tag := range tags {
		published = published || tag == current
		if parseTag(tag).isPatchOf(parseTag(newest)) {
			newest = tag
		}
	}
	if !published {
		return "", errors.New("the registry has no such tag")
	}
	return newest, nil
}

func checkPatches(ctx context.Context, out io.Writer, images []string) error {
	tagsOf := map[string][]string{}
	var errs []error
	for _, image := range images {
		current, err := name.NewTag(image)
		if err != nil {
			return fmt.Errorf("read the version table: %w", err)
		}
		repository := current.Context()
		if tagsOf[repository.Name()] == nil {
			tagsOf[repository.Name()], err = remote.List(repository, remote.WithContext(ctx))
		}
		if err != nil {
			return fmt.Errorf("list the tags of %s: %w\nthis check needs a network", repository, err)
		}
		newest, err := newestPatch(current.TagStr(), tagsOf[repository.Name()])
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", image, err))
		} else if newest != current.TagStr() {
			errs = append(errs, fmt.Errorf("%s has the newer patch %s", image, newest))
		}
	}
	if errs != nil {
		return fmt.Errorf("the version table in config/ is out of date:\n%w", errors.Join(errs...))
	}
	_, err := fmt.Fprintf(out, "All %d images are at their newest patch.\n", len(images))
	return err
}
