package inotify

import (
	"testing"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

const limitPath = "/proc/sys/fs/inotify/max_user_instances"

func TestOnlyALowLimitIsRaised(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw w w w", "certificates: {key_type: ecdsa-p256}\n")
	in.Host("h1").Facts.Contents[limitPath] = "128\n"
	in.Host("h2").Facts.Contents[limitPath] = "1024\n"
	in.Host("h3").Facts = nil
	var b plan.Builder
	if err := RaiseLimits(&b, in); err != nil {
		t.Fatal(err)
	}
	const want = "h1 set fs.inotify.max_user_instances=8192"
	if got := phasetest.Steps(b.Plan); got != want {
		t.Errorf("got %q", got)
	}
}

func TestTheLimitIsRaisedOnlyOnceItIsSetForTheNextBoot(t *testing.T) {
	for fails, wantsRaised := range map[string]bool{"": true, SysctlFile: false} {
		engine := phasetest.NewDocker(t, fails)
		err := RaiseLimit{Host: "h1"}.Run(t.Context(), engine.Env, nil)
		if raised := engine.Got(SysctlFile, limitPath+" 8192"); raised != wantsRaised || (err == nil) != wantsRaised {
			t.Errorf("when %q fails: raised is %t, and the error is %v", fails, raised, err)
		}
	}
}

func TestALimitThatCannotBeWrittenOnlyWarns(t *testing.T) {
	engine := phasetest.NewDocker(t, limitPath)
	log, logged := test.NewNullLogger()
	engine.Env.Log = log
	if err := (RaiseLimit{Host: "h1"}).Run(t.Context(), engine.Env, nil); err != nil || len(logged.Entries) != 1 {
		t.Errorf("got %v, and %d warnings", err, len(logged.Entries))
	}
}
