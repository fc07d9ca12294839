package agent

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

type jobKind int

const (
	storeJob jobKind = iota
	gossipJob
	// replicaJob is keyed by the other replica's address.
	replicaJob
	resourcesJob
	// compileJob and policyJob are keyed by the policy's name.
	compileJob
	policyJob
	ordersJob
	drillsJob
	statusJob
)

type job struct {
	kind jobKind
	key  string
}

// jobHandler runs a job. It returns how soon to run the job again though nobody adds it, or zero.
type jobHandler func(ctx context.Context, key string) (requeueAfter time.Duration)

// jobQueue runs different jobs concurrently, so that a slow one delays no other. As in any work queue,
// one job never runs twice at once, and if it is added any number of times while it runs, it runs once more.
type jobQueue struct {
	queue workqueue.TypedDelayingInterface[job]
	// handlers must not change once run is called.
	handlers map[jobKind]jobHandler
}

func newJobQueue(handlers map[jobKind]jobHandler) *jobQueue {
	return &jobQueue{queue: workqueue.NewTypedDelayingQueue[job](), handlers: handlers}
}

// add and addKey never block.
func (q *jobQueue) add(kind jobKind) { q.addKey(kind, "") }

func (q *jobQueue) addKey(kind jobKind, key string) { q.queue.Add(job{kind, key}) }

// run returns once ctx has ended, and the running jobs have too.
func (q *jobQueue) run(ctx context.Context) error {
	context.AfterFunc(ctx, q.queue.ShutDown)
	var running sync.WaitGroup
	defer running.Wait()
	for {
		j, shutDown := q.queue.Get()
		if shutDown || ctx.Err() != nil {
			return nil
		}
		running.Go(func() {
			defer q.queue.Done(j)
			if after := q.handlers[j.kind](ctx, j.key); after > 0 {
				q.queue.AddAfter(j, after)
			}
		})
	}
}
