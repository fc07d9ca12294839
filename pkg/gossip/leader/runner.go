package leader

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/baton-k8s/baton/pkg/clock"
)

const (
	requestTimeout  = 3 * time.Second
	shutdownTimeout = 5 * time.Second
)

// Config configures a replica's part in the election. Only PodUID is optional.
type Config struct {
	// Client must not be throttled by other work, or renewals come late.
	Client    kubernetes.Interface
	Namespace string
	// Replica is this replica's name. If PodUID is set it is the name of that Pod,
	// whose deletion then removes the registration.
	Replica, PodUID string
	// Address is where the cluster's other replicas reach this one.
	Address string
	Logger  *slog.Logger
	// OnChange is called from Run after every change of State, and so after every renewal. Nothing is renewed
	// while it runs. When the replica stops being the leader, OnChange must not return until the caller has
	// stopped acting as one.
	OnChange func(State)
}

// Runner runs one replica's Elector against the API server.
type Runner struct {
	config Config
	leases typedcoordinationv1.LeaseInterface

	reachableVoters atomic.Int64
	enforcing       atomic.Bool
	snapshots       chan leaseSnapshot

	// Only Run's goroutine uses the fields below.
	elector         *Elector
	published       State
	object          *coordinationv1.Lease // the Elector's Lease as a whole object, so that writes keep others' labels
	notified        Lease
	requestFailures failureLog
	recordFailures  failureLog
}

// New prepares an election. Nothing happens until Run is called.
func New(c Config) *Runner {
	return &Runner{
		config:          c,
		leases:          c.Client.CoordinationV1().Leases(c.Namespace),
		snapshots:       make(chan leaseSnapshot, 1),
		elector:         NewElector(Identity{Name: c.Replica, Address: c.Address, PodUID: c.PodUID, Process: rand.Text()}),
		object:          newLease(LeaseName),
		requestFailures: failureLog{log: c.Logger, what: "keep this replica's Leases"},
		recordFailures:  failureLog{log: c.Logger, what: "read the record in Lease " + LeaseName},
	}
}

// SetReachableVoters records how many voters this replica can reach. The count must mean the same whether or not the
// replica is the leader.
func (r *Runner) SetReachableVoters(voters int) { r.reachableVoters.Store(int64(voters)) }

// SetEnforcing says whether this replica's webhook is connected.
func (r *Runner) SetEnforcing(enforcing bool) { r.enforcing.Store(enforcing) }

// Replicas reads the other registered replicas from the API server, never from a cache.
func (r *Runner) Replicas(ctx context.Context) ([]Replica, error) {
	list, err := r.list(ctx)
	if err != nil {
		return nil, err
	}
	var others []Replica
	for i := range list.Items {
		if registration, ok := parseRegistration(&list.Items[i]); ok && registration.Name != r.config.Replica {
			others = append(others, registration.Replica)
		}
	}
	return others, nil
}

// Run takes part in the election until ctx ends, and then releases the Lease and deletes the registration. It
// survives any failure of the API server, and returns an error only for an invalid Config. It may be called
// once.
func (r *Runner) Run(ctx context.Context) error {
	if faults := validation.IsDNS1123Subdomain(RegistrationPrefix + r.config.Replica); len(faults) > 0 {
		return fmt.Errorf("replica name %q cannot be part of a Lease's name: %s", r.config.Replica, strings.Join(faults, "; "))
	}
	if r.config.Address == "" {
		return errors.New("the replica has no address, so the other could not reach it")
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { r.watch(ctx) })
	r.drive(ctx)

	r.elector.Stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	r.drive(ctx)
	err := r.leases.Delete(ctx, RegistrationPrefix+r.config.Replica, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		r.config.Logger.Warn("Stopping with this replica still registered", "error", err)
	}
	return nil
}

// drive carries out steps until ctx ends or only deleting the registration is left.
func (r *Runner) drive(ctx context.Context) {
	for ctx.Err() == nil {
		r.elector.SetFitness(Fitness{ReachableVoters: int(r.reachableVoters.Load()), Enforcing: r.enforcing.Load()})
		step := r.elector.Next(clock.Now())
		r.publish()
		switch step.Action {
		case Deregister:
			return
		case Wait:
			select {
			case <-ctx.Done():
			case <-time.After(step.Until.Sub(clock.Now())):
			case snapshot := <-r.snapshots:
				r.applySnapshot(snapshot)
			}
		default:
			r.request(ctx, step)
			// With a slow API server there may never be a Wait step, so the watch is checked here too.
			select {
			case snapshot := <-r.snapshots:
				r.applySnapshot(snapshot)
			default:
			}
		}
	}
}

func (r *Runner) applySnapshot(snapshot leaseSnapshot) {
	r.elector.Listed(clock.Now(), snapshot.registrations)
	if lease, _ := parseLease(snapshot.leader); lease != r.notified {
		r.notified = lease
		r.reportLease(r.elector.Notified, snapshot.leader)
	}
}

func (r *Runner) request(ctx context.Context, step Step) {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := r.send(bounded, step)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		r.elector.Conflicted(clock.Now())
		return
	}
	if err != nil {
		r.elector.Failed(clock.Now())
	}
	// A successful read does not show that writes work again.
	if ctx.Err() == nil && (err != nil || step.Action != Read) {
		r.requestFailures.record(err)
	}
}

// send makes a step's request, and tells the Elector if it succeeds.
func (r *Runner) send(ctx context.Context, step Step) (err error) {
	var object *coordinationv1.Lease
	result := r.elector.Observed
	switch step.Action {
	case Register:
		return r.register(ctx, step.Transfer)
	case Create:
		object, err = r.leases.Create(ctx, newLease(LeaseName), metav1.CreateOptions{})
	case Write:
		object, result = r.object.DeepCopy(), r.elector.Written
		applyLease(object, step.Lease)
		object, err = r.leases.Update(ctx, object, metav1.UpdateOptions{})
	default:
		object, err = r.leases.Get(ctx, LeaseName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			object, err = nil, nil
		}
	}
	if err == nil {
		r.reportLease(result, object)
	}
	return err
}

// reportLease passes a version of the leader's Lease to one of the Elector's methods.
func (r *Runner) reportLease(method func(clock.Time, Lease), object *coordinationv1.Lease) {
	lease, err := parseLease(object)
	r.recordFailures.record(err)
	method(clock.Now(), lease)
	if object != nil && r.elector.lease == lease {
		r.object = object
	}
}

func (r *Runner) register(ctx context.Context, transfer TransferRequest) error {
	name := RegistrationPrefix + r.config.Replica
	object, err := r.leases.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		object = newLease(name)
		applyRegistration(object, r.elector.self, transfer)
		_, err = r.leases.Create(ctx, object, metav1.CreateOptions{})
	} else if err == nil {
		applyRegistration(object, r.elector.self, transfer)
		_, err = r.leases.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		r.elector.Registered(clock.Now())
	}
	return err
}

func (r *Runner) publish() {
	state := r.elector.State()
	if reflect.DeepEqual(state, r.published) {
		return
	}
	switch {
	case state.Leading && !r.published.Leading:
		r.config.Logger.Info("This replica speaks for the cluster", "reign", state.LeaderEpoch)
	case !state.Leading && r.published.Leading:
		r.config.Logger.Info("This replica no longer speaks for the cluster", "cause", r.elector.stepDownCause())
	}
	r.published = state
	r.config.OnChange(state)
}

// failureLog logs when something begins to fail and when it works again.
type failureLog struct {
	log     *slog.Logger
	what    string
	failing bool
}

func (l *failureLog) record(err error) {
	switch {
	case err != nil && !l.failing:
		l.log.Warn("Cannot "+l.what, "error", err)
	case err == nil && l.failing:
		l.log.Info("Able again to " + l.what)
	}
	l.failing = err != nil
}
