package adopt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/templates"
)

// A Command says what to do with a cluster that RKE made. The zero value starts or resumes the conversion.
type Command struct {
	Finish, Rollback bool
	// AddOns names the add-ons to replace. Ignore names the topics of the blockers to ignore.
	AddOns, Ignore []string
	// Problems are the mistakes in cluster.yml. With any, the command only reports.
	Problems config.Problems
	// Terraform is the address of the resource whose files the command was given, if any.
	Terraform string
}

// AddOnNames lists the names that [Command.AddOns] takes.
func AddOnNames() []string {
	var names []string
	for _, addOn := range templates.AddOns() {
		names = append(names, string(addOn))
	}
	return names
}

// Request checks a command, and returns what it asks of the desired cluster.
func (c Command) Request() (desired.Request, error) {
	request := desired.Request{Phase: state.Converting}
	for _, name := range c.AddOns {
		if !slices.Contains(AddOnNames(), name) {
			return request, fmt.Errorf("there is no add-on %q: use one of %s", name, strings.Join(AddOnNames(), ", "))
		}
		request.AddOns = append(request.AddOns, templates.AddOn(name))
	}
	for _, topic := range c.Ignore {
		if !slices.Contains(Topics(), topic) {
			return request, fmt.Errorf("%q cannot be ignored: use one of %s", topic, strings.Join(Topics(), ", "))
		}
	}
	switch {
	case c.Rollback && (c.Finish || c.AddOns != nil):
		return request, errors.New("--rollback cannot be used with --finish or --addon")
	case c.Rollback:
		request.Phase = state.Reverting
	case c.Finish:
		request.Phase = state.Finishing
	}
	return request, nil
}

// follows refuses a command that is not possible in the adoption's current phase.
func (c Command) follows(s *state.State) error {
	needsConversion := c.Finish || c.AddOns != nil
	switch {
	case s == nil && c.Rollback:
		return errors.New("no adoption has begun, so there is nothing to roll back")
	case s != nil && !s.Adopted():
		return errors.New("the state file belongs to a cluster that Slipway made, so there is nothing to adopt\n" +
			"if you meant another cluster, move the state file away")
	case needsConversion && (s == nil || s.Adoption.Mixed()):
		return errors.New("not every host is converted\nrun `slipway adopt` first")
	case needsConversion && s.Adoption.Baseline != nil:
		return errors.New("the workloads have not been seen to be ready since the hosts were converted\n" +
			"run `slipway adopt` first")
	case c.Rollback && !s.Adoption.Reversible():
		return errors.New("`slipway adopt --finish` has begun, or a snapshot was restored, " +
			"so there is no way back to RKE")
	case c.AddOns != nil && !c.Finish && s.Adoption.Reversible():
		return errors.New("RKE's add-ons cannot be replaced while a rollback is still possible\n" +
			"run `slipway adopt --finish` first")
	}
	return nil
}

// Survey reaches every host, and starts no helper.
func Survey(ctx context.Context, s *observe.Session, c Command) error {
	if _, err := observe.Survey(ctx, s, observe.Request{}); err != nil {
		return err
	}
	if s.Unreachable != nil {
		return fmt.Errorf("%w\nevery host in cluster.yml is needed: "+
			"bring the host back, or remove it from cluster.yml if it is gone for good", s.Unreachable)
	}
	if rolledBack := s.Actual.Empty() && s.Actual.State.Adopted(); rolledBack && !c.Rollback {
		return c.follows(nil)
	}
	return c.follows(s.Actual.State)
}

// Lock takes the locks, and surveys again, since another run may have ended meanwhile.
// If no adoption has begun, the run goes on from the state that [Examine] has returned.
func Lock(ctx context.Context, s *observe.Session, c Command, inherited *state.State) (context.Context, error) {
	s.Actual.API = nil
	ctx, err := observe.Survey(ctx, s, observe.Request{Lock: true})
	if err := errors.Join(err, s.Unreachable); err != nil {
		return ctx, err
	}
	if inherited != nil && s.Actual.Empty() {
		s.Actual.State, s.Actual.Unsaved = inherited, "taken from RKE"
	}
	if s.Actual.State == nil {
		return ctx, errors.New("another run has changed the hosts meanwhile: run the command again")
	}
	return ctx, c.follows(s.Actual.State)
}

// FinishQuestion is what the user agrees to before an adoption is finished.
func FinishQuestion() plan.Plan {
	removal := plan.Announcement{
		Action: "delete", Subject: "RKE's containers, keys, bindings, jobs and stored state", Destroys: true,
	}
	return plan.Plan{
		Notes:  []string{"After this, the cluster cannot go back to RKE."},
		Stages: []plan.Stage{{Name: "Remove RKE", Steps: []plan.Step{removal}}},
	}
}

// TerraformAdvice says how to keep Terraform off a cluster that is about to be adopted.
func TerraformAdvice(address string) string {
	return "Terraform made this cluster. Before you adopt it, run `terraform state rm '" + address + "'`, " +
		"and delete that resource from your Terraform files. Otherwise the next `terraform apply` starts RKE's " +
		"containers over Slipway's, and `terraform destroy` wipes the hosts and etcd's data."
}

// TerraformQuestion is what the user agrees to before Slipway takes a cluster from Terraform.
func TerraformQuestion(address string) plan.Plan {
	takeOver := plan.Announcement{Action: "take over", Subject: "the cluster from Terraform", Destroys: true}
	return plan.Plan{
		Notes:  []string{TerraformAdvice(address)},
		Stages: []plan.Stage{{Name: "Adopt", Steps: []plan.Step{takeOver}}},
	}
}
