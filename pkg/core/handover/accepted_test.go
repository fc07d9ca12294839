package handover

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/baton-k8s/baton/pkg/core/order"
)

func TestHistoriesAgreeOnTheLatestOrders(t *testing.T) {
	var all []AcceptedOrder
	for i := range 2 * keptOrders {
		all = append(all, AcceptedOrder{ID: fmt.Sprint(i), At: int64(100 - i/2)})
	}
	var forwards, backwards history
	forwards.merge(StoredHistory{Orders: slices.Concat(all, all)})
	for _, o := range slices.Backward(all) {
		backwards.addOrder(o)
	}
	if want := all[:keptOrders]; !slices.Equal(forwards.orders, want) || !slices.Equal(backwards.orders, want) {
		t.Errorf("one has %v and the other %v, want %v", forwards.orders, backwards.orders, want)
	}
}

func TestADrillIsRecordedAsOneAndALongNameIsCut(t *testing.T) {
	r := order.Request{Action: order.Switch, Drill: order.Drill{Stay: time.Minute}, OrderedBy: "a" + strings.Repeat("é", maxUserBytes)}
	if o := NewAcceptedOrder(r, "eu", time.Unix(1, 0)); o.Action != "Drill" || len(o.OrderedBy) != maxUserBytes-1 || !utf8.ValidString(o.OrderedBy) {
		t.Errorf("the record is %+v", o)
	}
}
