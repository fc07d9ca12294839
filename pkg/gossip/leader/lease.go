package leader

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// LeaseName names the speaker's Lease. Its holderIdentity is the speaker's name.
	LeaseName = "baton-speaker"
	// RegistrationPrefix and a replica's name make the name of its own Lease.
	RegistrationPrefix = "baton-replica-"

	recordAnnotation  = "baton.dev/speaker"
	addressAnnotation = "baton.dev/address"
	bidAnnotation     = "baton.dev/bid"

	format = 1
)

// versioned is the form of the record's and the bid's annotations.
type versioned[T Record | Bid] struct {
	Version int `json:"version"`
	Value   T   `json:"value"`
}

func encode[T Record | Bid](value T) string {
	text, _ := json.Marshal(versioned[T]{format, value}) // These types always marshal.
	return string(text)
}

// decode returns the zero value for an absent annotation, and with any error.
func decode[T Record | Bid](text string) (zero T, _ error) {
	if text == "" {
		return zero, nil
	}
	var v versioned[T]
	err := json.Unmarshal([]byte(text), &v)
	if v.Version != format && (err == nil || v.Version != 0) {
		err = fmt.Errorf("it has format %d, and this release reads format %d", v.Version, format)
	}
	if err != nil {
		return zero, err
	}
	return v.Value, nil
}

// parseLease returns a usable Lease even with an error, which says why it has no record.
func parseLease(object *coordinationv1.Lease) (Lease, error) {
	if object == nil {
		return Lease{}, nil
	}
	lease := Lease{UID: string(object.UID), Version: object.ResourceVersion}
	record, err := decode[Record](object.Annotations[recordAnnotation])
	if err != nil {
		return lease, fmt.Errorf("annotation %s: %w", recordAnnotation, err)
	}
	if record.Holder.Name != holderOf(object) {
		return lease, errors.New("its holderIdentity was not set by Baton")
	}
	lease.Record = record
	return lease, nil
}

// applyLease makes object say what lease does. Only people read the times in its spec.
func applyLease(object *coordinationv1.Lease, lease Lease) {
	// Without the UID, an update of a deleted Lease would create it.
	object.UID, object.ResourceVersion = types.UID(lease.UID), lease.Version
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, recordAnnotation, encode(lease.Record))
	now := metav1.NowMicro()
	if holderOf(object) != lease.Record.Holder.Name {
		object.Spec.AcquireTime = &now
	}
	object.Spec.HolderIdentity = &lease.Record.Holder.Name
	object.Spec.LeaseDurationSeconds = new(int32(LeaseDuration.Seconds()))
	object.Spec.RenewTime = &now
}

// parseRegistration reports false for a Lease that is not a registration. A
// replica counts whatever state its annotations are in.
func parseRegistration(object *coordinationv1.Lease) (Registration, bool) {
	name, ok := strings.CutPrefix(object.Name, RegistrationPrefix)
	bid, _ := decode[Bid](object.Annotations[bidAnnotation]) // An unreadable bid asks for nothing.
	return Registration{Replica{name, object.Annotations[addressAnnotation]}, bid}, ok
}

func applyRegistration(object *coordinationv1.Lease, self Identity, bid Bid) {
	object.Spec.HolderIdentity = &self.Name
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, addressAnnotation, self.Address)
	delete(object.Annotations, bidAnnotation)
	if bid != (Bid{}) {
		object.Annotations[bidAnnotation] = encode(bid)
	}
	object.OwnerReferences = nil
	if self.PodUID != "" {
		object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: self.Name, UID: types.UID(self.PodUID)}}
	}
}

func newLease(name string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name:   name,
		Labels: map[string]string{"app.kubernetes.io/name": "baton"},
	}}
}

func holderOf(object *coordinationv1.Lease) string {
	if object.Spec.HolderIdentity == nil {
		return ""
	}
	return *object.Spec.HolderIdentity
}
