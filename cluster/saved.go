package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/internal/review"
	"github.com/slipway-k8s/slipway/internal/state"
)

const (
	savedPlanKind   = "slipway plan"
	savedPlanFormat = 1
	maxSavedPlan    = 256 << 20
)

// A savedPlan is the file that [Plan.Save] writes.
type savedPlan struct {
	Kind    string `json:"kind"`
	Format  int    `json:"format"`
	Slipway string `json:"slipway"`
	// Origin names cluster.yml and its overlays.
	Origin  string       `json:"origin"`
	Options savedOptions `json:"options"`
	Seal    review.Seal  `json:"seal"`
	// Plan is for a reader of the file. Slipway does not read it back.
	Plan json.RawMessage `json:"plan"`
}

// savedOptions are the options that decide what a plan does.
type savedOptions struct {
	Limit      []string `json:"limit,omitempty"`
	UpdateOnly bool     `json:"updateOnly,omitempty"`
	PruneData  bool     `json:"pruneData,omitempty"`
	SkipAddOns bool     `json:"skipAddOns,omitempty"`
	Rename     bool     `json:"rename,omitempty"`
}

func programVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return ""
}

func newSavedPlan(c *config.Config, o Options, seal review.Seal) *savedPlan {
	return &savedPlan{
		Kind: savedPlanKind, Format: savedPlanFormat, Slipway: programVersion(), Origin: c.Origin(), Seal: seal,
		Options: savedOptions{o.Limit, o.UpdateOnly, o.PruneData, o.SkipAddOns, o.Rename},
	}
}

// Save writes a plan from [Preview] to a file, for [UpAsPlanned]. The file holds no secret.
// It replaces only a saved plan or an empty file.
func (p Plan) Save(path string) error {
	if p.saved == nil {
		return errors.New("only a whole plan from Preview can be saved")
	}
	if err := cmp.Or(p.incomplete, CheckPlanPath(path)); err != nil {
		return err
	}
	saved := *p.saved
	var err error
	saved.Plan, err = json.Marshal(p)
	if err != nil {
		return fmt.Errorf("write the plan: %w", err)
	}
	encoded, err := json.MarshalIndent(saved, "", "  ")
	if err != nil {
		return fmt.Errorf("write the plan: %w", err)
	}
	return state.WritePrivate(path, string(encoded)+"\n")
}

// CheckPlanPath returns an error if [Plan.Save] would replace something else than a saved plan.
func CheckPlanPath(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	}
	if err == nil && info.Mode().IsRegular() {
		if _, err := readSavedPlan(path); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%s exists already, and is not a saved plan\nchoose another name for --out", path)
}

func readSavedPlan(path string) (*savedPlan, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the saved plan: %w\n`slipway plan --out FILE` writes one", err)
	}
	defer file.Close()
	var saved savedPlan
	err = json.NewDecoder(io.LimitReader(file, maxSavedPlan)).Decode(&saved)
	if err != nil || saved.Kind != savedPlanKind {
		return nil, fmt.Errorf("%s is not a saved plan, or is cut short\n`slipway plan --out FILE` writes one", path)
	}
	return &saved, nil
}

// A StalePlanError means that a run would not do what a saved plan says. Nothing was changed.
type StalePlanError struct {
	Path        string
	Differences []string
}

func (e *StalePlanError) Error() string {
	const most = 20
	shown := e.Differences
	if len(shown) > most {
		shown = append(shown[:most:most], fmt.Sprintf("and %d more", len(shown)-most))
	}
	return fmt.Sprintf("the plan in %s is out of date, so nothing was changed:\n  %s\n"+
		"make and save the plan again, and have the new plan approved", e.Path, strings.Join(shown, "\n  "))
}

// UpAsPlanned is [Up] for a plan that [Plan.Save] has written. It needs no confirmation for the steps of that plan.
// It returns a [StalePlanError] if it would do anything else. The saved plan decides the options Limit, UpdateOnly,
// PruneData, SkipAddOns and Rename.
func UpAsPlanned(ctx context.Context, c *config.Config, o Options, path string) (Plan, error) {
	saved, err := readSavedPlan(path)
	if err != nil {
		return Plan{}, err
	}
	if saved.Format != savedPlanFormat || saved.Slipway != programVersion() {
		other := fmt.Sprintf("it was made by Slipway %s, and this is %s", saved.Slipway, programVersion())
		return Plan{}, &StalePlanError{path, []string{other}}
	}
	was := saved.Options
	o.Limit, o.UpdateOnly, o.PruneData = was.Limit, was.UpdateOnly, was.PruneData
	o.SkipAddOns, o.Rename, o.ForApproval = was.SkipAddOns, was.Rename, true
	refuseIf := func(differences []string) error {
		if differences == nil {
			return nil
		}
		if saved.Origin != c.Origin() {
			differences = append([]string{"it was made from " + saved.Origin + ", not " + c.Origin()}, differences...)
		}
		return &StalePlanError{path, differences}
	}
	differences := saved.Seal.Differences
	// A run starts its helper on the new hosts, and so plans more than a preview can. A preview is compared instead.
	if saved.Seal.UnreadHosts != nil {
		preview, err := Preview(ctx, c, o)
		if err == nil {
			err = cmp.Or(preview.incomplete, refuseIf(saved.Seal.Differences(preview.saved.Seal)))
		}
		if err != nil {
			return Plan{}, err
		}
		differences = preview.saved.Seal.DifferencesOnceRead
	}
	var approve reconcile.Reviewer = func(now *review.Review) (*review.Seal, error) {
		return &saved.Seal, refuseIf(differences(now.Seal))
	}
	return up(ctx, c, o, true, approve)
}
