package leader

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

const (
	// LeaseName is the name of the leader's Lease, whose holderIdentity is the leader's replica name.
	LeaseName = "baton-speaker"
	// RegistrationPrefix comes before a replica's name in the name of that replica's own Lease.
	RegistrationPrefix = "baton-replica-"

	recordAnnotation   = "baton.dev/speaker"
	addressAnnotation  = "baton.dev/address"
	transferAnnotation = "baton.dev/bid"

	formatVersion = 1
)

// versioned is the JSON format of the annotations that hold a record or a transfer request.
type versioned[T Record | TransferRequest] struct {
	Version int `json:"version"`
	Value   T   `json:"value"`
}

func encode[T Record | TransferRequest](value T) string {
	text, _ := json.Marshal(versioned[T]{formatVersion, value}) // These types always marshal.
	return string(text)
}

// decode returns the zero value for an absent annotation, and with any error.
func decode[T Record | TransferRequest](text string) (zero T, _ error) {
	if text == "" {
		return zero, nil
	}
	var v versioned[T]
	err := json.Unmarshal([]byte(text), &v)
	if v.Version != formatVersion && (err == nil || v.Version != 0) {
		err = fmt.Errorf("it has format %d, and this release reads format %d", v.Version, formatVersion)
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
	if record.Holder.Name != ptr.Deref(object.Spec.HolderIdentity, "") {
		return lease, errors.New("its holderIdentity was not set by Baton")
	}
	lease.Record = record
	return lease, nil
}

// applyLease copies lease into object. The times in the spec are for people; Baton's election never reads
// them.
func applyLease(object *coordinationv1.Lease, lease Lease) {
	// Without the UID, an update of a deleted Lease would create it.
	object.UID, object.ResourceVersion = types.UID(lease.UID), lease.Version
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, recordAnnotation, encode(lease.Record))
	now := metav1.NowMicro()
	if ptr.Deref(object.Spec.HolderIdentity, "") != lease.Record.Holder.Name {
		object.Spec.AcquireTime = &now
	}
	object.Spec.HolderIdentity = &lease.Record.Holder.Name
	object.Spec.LeaseDurationSeconds = new(int32(LeaseDuration.Seconds()))
	object.Spec.RenewTime = &now
}

// parseRegistration reports false for a Lease that is not a registration. A replica counts as registered even
// if its annotations are unreadable.
func parseRegistration(object *coordinationv1.Lease) (Registration, bool) {
	name, ok := strings.CutPrefix(object.Name, RegistrationPrefix)
	transfer, _ := decode[TransferRequest](object.Annotations[transferAnnotation]) // An unreadable request asks for nothing.
	return Registration{Replica{name, object.Annotations[addressAnnotation]}, transfer}, ok
}

func applyRegistration(object *coordinationv1.Lease, self Identity, transfer TransferRequest) {
	object.Spec.HolderIdentity = &self.Name
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, addressAnnotation, self.Address)
	delete(object.Annotations, transferAnnotation)
	if transfer != (TransferRequest{}) {
		object.Annotations[transferAnnotation] = encode(transfer)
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
