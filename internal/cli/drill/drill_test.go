package drill

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/workload"
	"github.com/lastcall-agent/lastcall/test/golden"
)

func TestOnlyADrainThatIsSeenToHurtNobodyPasses(t *testing.T) {
	one := record.Names{Count: 1, Names: []string{"shop/web"}}
	for says, c := range map[string]struct {
		Outcome
		passes bool
	}{
		"no harm":                     {Outcome{Result: record.Result{Ending: record.Complete}, Probes: []Probe{{Sent: 9}}}, true},
		"may have lost requests":      {Outcome{Result: record.Result{Ending: record.Complete, AtRisk: one}}, true},
		"1 of 9 requests to u failed": {Outcome{Result: record.Result{Ending: record.Complete}, Probes: []Probe{{URL: "u", Sent: 9, Failed: 1}}}, false},
		"1 workload degraded":         {Outcome{Result: record.Result{Ending: record.Complete, Degraded: one}}, false},
		"1 pod killed":                {Outcome{Result: record.Result{Ending: record.Complete, Killed: one}}, false},
		"would have cost 1 pod":       {Outcome{Result: record.Result{Ending: record.Missed, Spared: one}}, false},
		"harm not known":              {Outcome{Result: record.Result{Ending: record.Complete, Unmeasured: "the agent was restarted"}}, false},
		"ended as cancelled":          {Outcome{Result: record.Result{Ending: record.Cancelled}}, false},
		"gave no result":              {Outcome{}, false},
	} {
		c.judge()
		assert.Contains(t, c.Summary, says)
		assert.Equal(t, c.passes, c.Err() == nil, says)
	}
}

func TestHowLongADrainIsWatched(t *testing.T) {
	start := time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)
	at := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
	short := &record.Stored{Status: record.Status{Course: record.Course{Workloads: []record.Workload{{Harm: workload.Harm{Ongoing: true}}}}}}
	for name, c := range map[string]struct {
		course
		until int
	}{
		"a drill":                      {course{deadline: at(120), concluded: at(10)}, 25},
		"one with a workload short":    {course{deadline: at(120), concluded: at(10), record: short}, 136},
		"a real notice":                {course{deadline: at(120), concluded: at(10), awaitsMachine: true}, 136},
		"one whose agent has died":     {course{deadline: at(120), awaitsMachine: true}, 136},
		"one with an hour to go":       {course{deadline: at(3600), concluded: at(10), awaitsMachine: true}, 25},
		"a drain that has no deadline": {course{concluded: at(300), awaitsMachine: true}, 315},
	} {
		assert.False(t, c.isOver(at(c.until-1), at(c.until-1)), name)
		assert.True(t, c.isOver(at(c.until), at(c.until)), name)
	}
}

func TestAPodsStepsAreLoggedOnceEach(t *testing.T) {
	now := time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)
	log := podLog{latest: map[model.UID]Stage{}}
	released := model.Pod{Release: &model.Release{}}
	withdrawn := model.Pod{Release: &model.Release{}, Withdrawn: "DrainByLastcall"}
	for _, pod := range []model.Pod{{}, released, withdrawn, released, released, withdrawn, {DeleteAt: now}, {Finished: true}} {
		log.observe(now, model.Change[model.Pod]{Objects: []model.Pod{pod}})
	}
	var stages []Stage
	for _, step := range log.since(now, now) {
		stages = append(stages, step.Stage)
	}
	assert.Equal(t, []Stage{Released, Withdrawn, Readmitted, Withdrawn, Terminating, Stopped}, stages)
}

func TestFailedRequestsAreShownAmongTheSteps(t *testing.T) {
	id := func(name string) workload.ID {
		return workload.ID{Namespace: "shop", Kind: model.Deployment, Name: name}
	}
	ok := workload.Harm{Verdict: workload.OK}
	o := Outcome{
		Record: "worker-3-c11eedd8",
		Workloads: compare([]forecast.Workload{
			{ID: id("search"), Harm: workload.Harm{Verdict: workload.Down, Down: 4}, Finding: workload.Finding{Cause: "it is slow", Fix: "run two"}},
			{ID: id("web"), Harm: ok},
		}, []record.Workload{
			{ID: id("search"), Harm: workload.Harm{Verdict: workload.Down, Down: 6, Ongoing: true}},
			{ID: id("new"), Harm: ok},
			{ID: id("web"), Harm: ok},
		}),
		Steps:  []Step{{0.2, "shop/web-0", Released}, {5.1, "shop/web-0", Withdrawn}, {7.6, "shop/web-0", Terminating}, {7.85, "shop/web-0", Stopped}},
		Probes: []Probe{{"https://shop.example.com/", 300, 4, []Failure{{7.7, "status 502"}, {7.8, "status 502"}, {7.9, "status 502"}, {12, "timeout"}}}},
	}
	var out strings.Builder
	o.Print(screen.New(&out))
	golden.Check(t, "failed", out.String())
}
