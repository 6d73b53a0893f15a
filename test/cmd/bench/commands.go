package main

import (
	"context"
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/workqueue"

	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/workload"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// writers is how many objects are created at once.
const writers = 8

// command runs lastcall as an administrator, and returns the quickest of a few runs.
func (b *bench) command(expect string, args ...string) (best cost) {
	for range (b.runs + 1) / 2 {
		cmd := rig.Command(b.cluster.Binary, append(args, "--kubeconfig="+b.cluster.Admin)...)
		began := time.Now()
		require.Contains(b.t, rig.Shell(b.t, cmd), expect)
		state := cmd.ProcessState
		c := cost{elapsed: time.Since(began), cpu: state.UserTime() + state.SystemTime()}
		if best.elapsed == 0 || c.elapsed < best.elapsed {
			best = c
		}
	}
	return best
}

// holdLinear holds some work to a time, and to its share of the CPU of a tenth of it.
func (b *bench) holdLinear(work string, tenth, whole cost, seconds float64) {
	b.hold(work+", seconds", whole.elapsed.Seconds(), seconds)
	b.hold(work+", times the CPU of a tenth", whole.cpu.Seconds()/tenth.cpu.Seconds(), 12)
}

func (b *bench) history() string {
	client := rig.Must(kube.Connect(kube.Options{Kubeconfig: b.cluster.Admin}))(b.t)
	ctx := context.Background()
	stored := 0
	over := func(records int) cost {
		workqueue.ParallelizeUntil(ctx, writers, records-stored, func(i int) { assert.NoError(b.t, client.CreateDrain(ctx, pastDrain(stored+i))) })
		stored = records
		return b.command(fmt.Sprint(records, " drains"), "history", "--since=30d")
	}
	tenth := over(1000)
	whole := over(10_000)
	const work = "`history` of 10,000 records"
	b.holdLinear(work, tenth, whole, 3)
	return tenth.row("`history` of 1,000 records") + whole.row(work)
}

// pastDrain is the record of one of many drains, a minute apart. Each has hurt the same three workloads.
func pastDrain(number int) record.Stored {
	started := time.Now().Add(-time.Duration(number+1) * time.Minute)
	d := record.Drain{
		Header: record.Header{Started: started, Deadline: started.Add(2 * time.Minute)},
		Course: record.Course{Ending: record.Complete, Finished: started.Add(40 * time.Second), Updated: started.Add(time.Minute)},
	}
	outages := workload.Outages{}.At(started, workload.Degraded).At(started.Add(5*time.Second), workload.Down).At(started.Add(15*time.Second), workload.OK)
	for i := range 3 {
		id := workload.ID{Namespace: "shop", Kind: model.Deployment, Name: fmt.Sprint("app", i)}
		d.Workloads = append(d.Workloads, record.Workload{ID: id, Need: 2, Outages: outages, Harm: outages.Harm(d.Updated)})
		d.Pods = append(d.Pods, record.Pod{
			Namespace: id.Namespace, Name: fmt.Sprint(id.Name, "-", number), Workload: id, Fate: record.Removed, Stop: model.StopClean,
			Times: record.Times{Told: started, Stopped: started.Add(time.Second)},
		})
	}
	return d.Store(fmt.Sprint("node-", number), record.Place{}, false)
}

func (b *bench) plan() string {
	over := func(nodes int) (c cost) {
		b.onNewCluster(rig.Options{Still: true, Empty: true}, func() string {
			storeFleet(b.t, b.cluster, nodes)
			c = b.command(fmt.Sprint(nodes, " nodes"), "plan", "-l", "pool=spot")
			return ""
		})()
		return c
	}
	tenth := over(200)
	whole := over(2000)
	const work = "`plan` for 2,000 nodes of 20 pods"
	b.holdLinear(work, tenth, whole, 10)
	return tenth.row("`plan` for 200 nodes of 20 pods") + whole.row(work)
}
