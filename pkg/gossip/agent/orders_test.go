package agent

import (
	"context"
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/order"
)

func TestAnOrderActsOnlyIfItsMarkIsItsOwn(t *testing.T) {
	for name, c := range map[string]struct {
		mark     string
		tried    acceptance
		accepted bool
		failure  string
	}{
		"not marked yet":              {},
		"marked by an earlier leader": {mark: "uid", accepted: true},
		"restored from a backup":      {mark: "old", failure: "this is a copy"},
		"refused":                     {mark: "uid", tried: acceptance{given: true, refusal: errors.New("b is not fit")}, failure: "b is not fit"},
		"the mark is removed":         {tried: acceptance{markError: errMarkRemoved}, failure: "removes the annotation"},
		"marking timed out":           {tried: acceptance{markError: context.DeadlineExceeded}, failure: "did not answer in time"},
	} {
		result, accepted := c.tried.result(&v1alpha1.FailoverOrder{ObjectMeta: metav1.ObjectMeta{UID: "uid", Annotations: map[string]string{v1alpha1.AnnotationAccepted: c.mark}}})
		if accepted != c.accepted || (result.Phase == order.Failed) != (c.failure != "") || !strings.Contains(result.Message, c.failure) {
			t.Errorf("%s: got %+v, and accepted is %t", name, result, accepted)
		}
	}
}

func TestOrdersOfOneSecondKeepTheOrderOfTheirCreation(t *testing.T) {
	at := func(second int64, version string) *v1alpha1.FailoverOrder {
		return &v1alpha1.FailoverOrder{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Unix(second, 0), ResourceVersion: version}}
	}
	if byAge(at(1, "99"), at(1, "100")) >= 0 || byAge(at(1, "100"), at(2, "99")) >= 0 {
		t.Error("a later order sorts first")
	}
}
