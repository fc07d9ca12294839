package leader

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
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

// Config is what a Speaker needs.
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
	// OnChange is called from Run after every change of State, and so after every
	// renewal. Nothing is renewed while it runs. When Speaking turns false, it must
	// not return until the caller has stopped speaking.
	OnChange func(State)
}

// Speaker runs one replica's Elector against the API server.
type Speaker struct {
	self     Identity
	leases   typedcoordinationv1.LeaseInterface
	log      *slog.Logger
	onChange func(State)

	reach     atomic.Int64
	enforcing atomic.Bool
	views     chan view

	// What follows belongs to Run.
	elector   *Elector
	published State
	object    *coordinationv1.Lease // the Elector's Lease, with what others have put on it
	notified  Lease
	requests  trouble
	records   trouble
}

// New returns a Speaker that does nothing until Run.
func New(c Config) *Speaker {
	self := Identity{Name: c.Replica, Address: c.Address, PodUID: c.PodUID, Process: rand.Text()}
	log := cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return &Speaker{
		self:     self,
		leases:   c.Client.CoordinationV1().Leases(c.Namespace),
		log:      log,
		onChange: c.OnChange,
		views:    make(chan view, 1),
		elector:  NewElector(self),
		object:   newLease(LeaseName),
		requests: trouble{log: log, what: "keep this replica's Leases"},
		records:  trouble{log: log, what: "read the record in Lease " + LeaseName},
	}
}

// SetReach says how many voters this replica reaches. It must mean the same
// whether or not the replica speaks.
func (s *Speaker) SetReach(voters int) { s.reach.Store(int64(voters)) }

// SetEnforcing says whether this replica's webhook is connected.
func (s *Speaker) SetEnforcing(enforcing bool) { s.enforcing.Store(enforcing) }

// Replicas reads the other registered replicas from the API server, never from a cache.
func (s *Speaker) Replicas(ctx context.Context) ([]Replica, error) {
	list, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	var others []Replica
	for i := range list.Items {
		if r, ok := parseRegistration(&list.Items[i]); ok && r.Name != s.self.Name {
			others = append(others, r.Replica)
		}
	}
	return others, nil
}

// Run takes part in the election until ctx ends, and then gives up the Lease and
// the registration. It outlasts any fault of the API server: its only errors are
// for a Config that cannot work. It may be called once.
func (s *Speaker) Run(ctx context.Context) error {
	if faults := validation.IsDNS1123Subdomain(RegistrationPrefix + s.self.Name); len(faults) > 0 {
		return fmt.Errorf("replica name %q cannot be part of a Lease's name: %s", s.self.Name, strings.Join(faults, "; "))
	}
	if s.self.Address == "" {
		return errors.New("the replica has no address, so the other could not reach it")
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { s.watch(ctx) })
	s.drive(ctx)

	s.elector.Stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	s.drive(ctx)
	err := s.leases.Delete(ctx, RegistrationPrefix+s.self.Name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		s.log.Warn("Stopping with this replica still registered", "error", err)
	}
	return nil
}

// drive carries out steps until ctx ends or only Leave is left.
func (s *Speaker) drive(ctx context.Context) {
	for ctx.Err() == nil {
		s.elector.SetStanding(Fitness{Reach: int(s.reach.Load()), Enforcing: s.enforcing.Load()})
		step := s.elector.Next(clock.Now())
		s.publish()
		switch step.Action {
		case Leave:
			return
		case Wait:
			select {
			case <-ctx.Done():
			case <-time.After(step.Until.Sub(clock.Now())):
			case v := <-s.views:
				s.take(v)
			}
		default:
			s.request(ctx, step)
			// On a slow API server there may never be time to wait.
			select {
			case v := <-s.views:
				s.take(v)
			default:
			}
		}
	}
}

func (s *Speaker) take(v view) {
	s.elector.Listed(clock.Now(), v.registrations)
	if lease, _ := parseLease(v.speaker); lease != s.notified {
		s.notified = lease
		s.tell(s.elector.Notified, v.speaker)
	}
}

func (s *Speaker) request(ctx context.Context, step Step) {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := s.send(bounded, step)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		s.elector.Refused(clock.Now())
		return
	}
	if err != nil {
		s.elector.Failed(clock.Now())
	}
	// A read that works says nothing of the write that failed before it.
	if ctx.Err() == nil && (err != nil || step.Action != Read) {
		s.requests.note(err)
	}
}

// send makes a step's request, and tells the Elector if it succeeds.
func (s *Speaker) send(ctx context.Context, step Step) (err error) {
	var object *coordinationv1.Lease
	result := s.elector.Observed
	switch step.Action {
	case Register:
		return s.register(ctx, step.Bid)
	case Create:
		object, err = s.leases.Create(ctx, newLease(LeaseName), metav1.CreateOptions{})
	case Write:
		object, result = s.object.DeepCopy(), s.elector.Written
		applyLease(object, step.Lease)
		object, err = s.leases.Update(ctx, object, metav1.UpdateOptions{})
	default:
		object, err = s.leases.Get(ctx, LeaseName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			object, err = nil, nil
		}
	}
	if err == nil {
		s.tell(result, object)
	}
	return err
}

// tell passes a version of the speaker's Lease to one of the Elector's methods.
func (s *Speaker) tell(method func(clock.Time, Lease), object *coordinationv1.Lease) {
	lease, err := parseLease(object)
	s.records.note(err)
	method(clock.Now(), lease)
	if object != nil && s.elector.lease == lease {
		s.object = object
	}
}

func (s *Speaker) register(ctx context.Context, bid Bid) error {
	name := RegistrationPrefix + s.self.Name
	object, err := s.leases.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		object = newLease(name)
		applyRegistration(object, s.self, bid)
		_, err = s.leases.Create(ctx, object, metav1.CreateOptions{})
	} else if err == nil {
		applyRegistration(object, s.self, bid)
		_, err = s.leases.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		s.elector.Registered(clock.Now())
	}
	return err
}

func (s *Speaker) publish() {
	state := s.elector.State()
	if state.equal(s.published) {
		return
	}
	switch {
	case state.Speaking && !s.published.Speaking:
		s.log.Info("This replica speaks for the cluster", "reign", state.Reign)
	case !state.Speaking && s.published.Speaking:
		s.log.Info("This replica no longer speaks for the cluster", "cause", s.elector.whySilent())
	}
	s.published = state
	if s.onChange != nil {
		s.onChange(state)
	}
}

// trouble logs when something begins to fail and when it works again.
type trouble struct {
	log     *slog.Logger
	what    string
	failing bool
}

func (t *trouble) note(err error) {
	switch {
	case err != nil && !t.failing:
		t.log.Warn("Cannot "+t.what, "error", err)
	case err == nil && t.failing:
		t.log.Info("Able again to " + t.what)
	}
	t.failing = err != nil
}
