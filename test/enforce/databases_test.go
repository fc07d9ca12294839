package enforce

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/contract"
)

// No operator runs in these tests. They write the status that it would.
const (
	cnpgPrimary = `{"phase":"Cluster in healthy state","demotionToken":null,"instancesReportedState":{"db-1":{"isPrimary":true,"timeLineID":1}}}`
	cnpgStandby = `{"lastPromotionToken":null,"instancesReportedState":{"db-1":{"isPrimary":false,"timeLineID":1}}}`
	cnpgDown    = `{"instancesReportedState":{"db-1":{"timeLineID":null}}}`

	cnpgKey     = "Cluster.postgresql.cnpg.io/"
	primaryName = "spec replica primary"
	cnpgFence   = "metadata annotations cnpg.io/fencedInstances"
	roleRecord  = "metadata annotations baton.dev/role"
)

var databaseStage = contract.Stage{Part: contract.Databases}

// postgres is a Cluster that its manifest makes the primary.
func postgres(name string) manifest {
	return manifest{kind: "Cluster", name: name, spec: "instances: 1, replica: {self: here, primary: here, source: there}"}
}

// defineDatabase installs a CRD, and waits until admission warns of an object of it that has no role.
func (s *fixture) defineDatabase(kind string) {
	s.Helper()
	s.define(kind, "status: {}")
	s.wait("the entry for "+kind, func() bool {
		out, _ := s.try(manifest{kind: kind, name: "probe"}.String(), "create", "--dry-run=server", "-f-")
		return strings.Contains(out, "which says whether it is the primary")
	})
}

func (s *fixture) setStatus(object, status string) {
	s.Helper()
	s.must(plane.Client.Status().Patch(s.Context(), s.get(object), client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
}

// waitDatabases waits until the group has so many databases, and each is as wanted but for its key and name.
func (s *fixture) waitDatabases(n int, want contract.Database) {
	s.Helper()
	s.wait(fmt.Sprintf("%d databases to be %+v", n, want), func() bool {
		all := s.report().Databases
		return len(all) == n && !slices.ContainsFunc(all, func(d contract.Database) bool { d.Key, d.Name = "", ""; return d != want })
	})
}

// lead makes the cluster active, with a verdict that lets it promote.
func (s *fixture) lead(term uint64, grants ...contract.Grant) {
	s.Helper()
	s.verdict.Sequence, s.verdict.Data = contract.Sequence{}, contract.Data{Action: contract.Lead, Term: term, Grants: grants}
	s.activate()
}

// follow makes the cluster a standby of another, whose databases have these keys.
func (s *fixture) follow(action contract.DataAction, keys ...string) {
	s.Helper()
	s.verdict.Sequence, s.verdict.Data = contract.Sequence{}, contract.Data{Action: action, Leader: s.copies(contract.Primary, keys...)}
	s.standby()
}

func (s *fixture) copies(role contract.Role, keys ...string) (copies []contract.Database) {
	for _, key := range keys {
		copies = append(copies, contract.Database{Key: s.key(key), Name: "there", Role: role})
	}
	return copies
}

func TestCloudNativePGChangesRolesAndNoApplyUndoesThat(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.defineDatabase("Cluster")
	// Each tool has an object of its own, as they would take fields from each other with no help from Baton.
	tools := map[string][]string{"client": {"apply"}, "server": {"apply", "--server-side"}, "replace": {"replace"}}
	var keys []string
	s.kubectl(postgres("replace").String(), "create", "-f-")
	for name, tool := range tools {
		keys = append(keys, cnpgKey+name)
		s.kubectl(postgres(name).String(), append(tool, "-f-")...)
	}
	operator := func(status string) {
		for name := range tools {
			s.setStatus("Cluster/"+name, status)
		}
	}
	expect := func(replica, fence string) {
		t.Helper()
		for name := range tools {
			s.becomes("Cluster/"+name, "spec replica", replica)
			s.becomes("Cluster/"+name, cnpgFence, fence)
		}
	}
	reapply := func(replica, fence string) {
		t.Helper()
		expect(replica, fence)
		for name, tool := range tools {
			saved := s.field("Cluster/"+name, roleRecord)
			s.kubectl(postgres(name).String(), append(tool, "-f-")...)
			s.is("Cluster/"+name, "spec replica", replica)
			s.is("Cluster/"+name, cnpgFence, fence)
			s.is("Cluster/"+name, roleRecord, saved)
		}
	}
	// The stage is done a moment before the record says so, and reapply needs a record that is at rest.
	waitRecordedReady := func() {
		t.Helper()
		s.waitStageDone(databaseStage)
		for name := range tools {
			s.wait("the record of "+name+" to say ready", func() bool { return strings.Contains(s.field("Cluster/"+name, roleRecord), `"ready":true`) })
		}
	}
	const (
		first    = "map[primary:here self:here source:there]"
		standby  = "map[primary:there self:here source:there]"
		promoted = "map[primary:here promotionToken:theirs self:here source:there]"
		fenced   = `["*"]`
	)

	t.Log("The primary that was there is adopted.")
	operator(cnpgPrimary)
	s.waitStage(databaseStage, "not known to be the only primary")
	s.lead(1)
	s.waitDatabases(3, contract.Database{Role: contract.Primary, Term: 1})
	waitRecordedReady()
	reapply(first, absent)

	t.Log("A lapse fences it, and a renewal undoes that.")
	s.lease(0, time.Minute)
	s.publish()
	reapply(first, fenced)
	s.waitDatabases(3, contract.Database{Role: contract.Primary, Term: 1})
	operator(cnpgDown)
	s.waitDatabases(3, contract.Database{Role: contract.Primary, Term: 1, Fenced: true})
	s.lead(1)
	expect(first, absent)
	s.waitStage(databaseStage, "not a ready primary yet")
	operator(cnpgPrimary)
	waitRecordedReady()

	t.Log("A planned move demotes it in its turn, and waits for a new token.")
	operator(`{"demotionToken":"stale"}`)
	s.verdict.Data = contract.Data{Action: contract.Demote, Term: 1, Leader: s.copies(contract.Standby, keys...)}
	s.stopAt(contract.Stage{})
	s.waitStage(databaseStage, "Baton has not demoted it yet")
	reapply(first, absent)
	s.stopAt(databaseStage)
	operator(cnpgStandby)
	s.waitStage(databaseStage, "it has given no token")
	reapply(standby, absent)
	s.waitDatabases(3, contract.Database{Role: contract.Demoting, Term: 1})
	operator(`{"demotionToken":"ours"}`)
	s.waitDatabases(3, contract.Database{Role: contract.Standby, Term: 1, Token: "ours"})
	s.waitStageDone(databaseStage)
	s.follow(contract.Follow, keys...)
	reapply(standby, absent)

	t.Log("Only a grant promotes it.")
	s.lead(3)
	s.waitStage(databaseStage, "it is a standby here")
	var grants []contract.Grant
	for _, key := range keys {
		grants = append(grants, contract.Grant{Key: s.key(key), Token: "theirs"})
	}
	s.lead(3, grants...)
	operator(cnpgPrimary)
	s.waitStage(databaseStage, "status.lastPromotionToken")
	reapply(promoted, absent)
	s.waitDatabases(3, contract.Database{Role: contract.Promoting, Term: 3})
	operator(`{"lastPromotionToken":"theirs"}`)
	s.waitDatabases(3, contract.Database{Role: contract.Primary, Term: 3})

	t.Log("Once it has diverged it stays a fenced primary, until it rejoins.")
	s.follow(contract.Isolate, keys...)
	operator(cnpgDown)
	s.waitDatabases(3, contract.Database{Role: contract.Primary, Term: 3, Fenced: true})
	s.follow(contract.Follow, keys...)
	reapply(promoted, fenced)
	s.follow(contract.Rejoin, keys...)
	reapply(standby, fenced)
	operator(cnpgStandby)
	s.waitDatabases(3, contract.Database{Role: contract.Standby})
	reapply(standby, absent)

	t.Log("It leaves the group only on purpose.")
	out, _ := s.try("", "label", "clusters.postgresql.cnpg.io/server", "baton.dev/group-")
	s.mentions(out, "second primary", "baton.dev/leave=true")
	s.kubectl("", "annotate", "clusters.postgresql.cnpg.io/server", "baton.dev/leave=true")
	s.kubectl("", "label", "clusters.postgresql.cnpg.io/server", "baton.dev/group-")
	s.is("Cluster/server", roleRecord, absent)
	s.is("Cluster/server", primaryName, "there")
}

func TestADatabaseThatIsCreatedInAStandbyIsAStandby(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.defineDatabase("Cluster")
	s.lead(1)
	s.apply(postgres("orders"))
	s.waitDatabases(1, contract.Database{Role: contract.Promoting, Term: 1})
	copied, err := json.Marshal(s.field("Cluster/orders", roleRecord))
	s.must(err)
	s.kubectl("", "delete", "clusters.postgresql.cnpg.io/orders")

	s.follow(contract.Follow, cnpgKey+"orders")
	backup := postgres("orders").annotated("baton.dev/role: " + string(copied))
	s.mentions(s.kubectl(backup.String(), "apply", "-f-"), `Baton keeps spec.replica.primary at "there"`)
	s.is("Cluster/orders", primaryName, "there")
	s.waitDatabases(1, contract.Database{Role: contract.Standby})
	s.wait("its own record", func() bool { return strings.Contains(s.field("Cluster/orders", roleRecord), `"follows":"there"`) })
	s.wait("admission knows it", func() bool { return len(follower.report(s.name).Databases) == 1 })

	s.apply(postgres("billing")) // The other cluster has no copy of this one.
	s.is("Cluster/billing", primaryName, "here")
	s.refused(manifest{kind: "Cluster", name: "billing", spec: "instances: 1"}, "it has no spec.replica.primary")
	s.mentions(s.kubectl(manifest{kind: "Cluster", name: "alone", spec: "instances: 1"}.String(), "apply", "-f-"), "is in no group, as it has no spec.replica.primary")

	// The role is held against the database's controller too.
	s.mentions(s.kubectl("", "patch", "clusters.postgresql.cnpg.io/orders", "--type=merge", "--dry-run=server",
		`--patch={"metadata": {"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "Platform", "name": "p", "uid": "1", "controller": true}]}, "spec": {"replica": {"primary": "here"}}}`),
		`Baton keeps spec.replica.primary at "there"`)
	s.waitFieldsReturned()
	s.verdict.Rehearse = true
	s.publish()
	s.apply(deployment("app", 1))
	s.wait("a rehearsal of the Deployment alone", func() bool { return s.report().Rehearsal.Outcome == contract.Passed })
}

func TestADeclaredDatabaseChangesRolesAndReportsItsPosition(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	var page atomic.Value
	page.Store(`{"written": 41}`)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/position" {
			fmt.Fprint(w, page.Load())
		}
	}))
	defer server.Close()
	address, err := url.Parse(server.URL)
	s.must(err)
	s.grantBaton("ledgers")
	s.apply(yaml(`{apiVersion: baton.dev/v1alpha1, kind: FailoverKind, metadata: {name: ledgers.example.com}, spec: {podLabel: example.com/ledger, roles: {lossless: true,
			active: {set: [{field: /spec/readOnly, value: false}], when: [{jsonPath: "{.status.mode}", equals: writer}]},
			standby: {set: [{field: /spec/readOnly, value: true}], when: [{jsonPath: "{.status.mode}", equals: reader}]},
			fenced: {set: [{field: /spec/size, value: 0}], when: [{jsonPath: "{.status.pods}", equals: "0"}]},
			position: {podLabels: {app: leader}, scheme: http, port: ` + address.Port() + `, path: /position, primary: "{.written}", standby: "{.stored}"}}}}`))
	s.defineDatabase("Ledger")
	const object, key = "Ledger/books", "Ledger.example.com/books"
	books := manifest{kind: "Ledger", name: "books", spec: "readOnly: false, size: 3"}
	s.apply(books)
	s.setStatus(object, `{"mode":"writer","pods":3}`)
	s.lead(1)
	s.waitDatabases(1, contract.Database{Role: contract.Primary, Term: 1})

	waitPosition := func(want contract.Position) {
		t.Helper()
		s.wait(fmt.Sprintf("the position %+v", want), func() bool {
			all := s.report().Positions
			return len(all) == 1 && all[0].Offset == want.Offset && all[0].Primary == want.Primary && all[0].At.IsZero() == (want.Error != "") && strings.Contains(all[0].Error, want.Error)
		})
	}
	waitPosition(contract.Position{Error: "no running pod"})
	// No scheduler takes this pod, so its only address is the one that the test gives it.
	s.apply(manifest{kind: "Pod", name: "books-1", labels: "app: leader, example.com/ledger: books", spec: "schedulerName: none"})
	s.setStatus("Pod/books-1", `{"podIP":"127.0.0.1","podIPs":[{"ip":"127.0.0.1"}]}`)
	waitPosition(contract.Position{Offset: 41, Primary: true})
	page.Store(`{}`)
	waitPosition(contract.Position{Error: "no"})
	page.Store(`{"stored": "1/0A"}`)
	waitPosition(contract.Position{Offset: 1<<32 + 10})

	s.lease(0, time.Minute)
	s.publish()
	s.becomes(object, "spec", "map[readOnly:false size:0]")
	s.apply(books)
	s.is(object, "spec size", "0")
	s.lead(1)
	s.becomes(object, "spec size", "3")

	// Its roles name no primary, so its copies may all have one name.
	s.verdict.Data = contract.Data{Action: contract.Demote, Term: 1, Leader: []contract.Database{{Key: s.key(key), Name: "books", Role: contract.Standby}}}
	s.stopAt(databaseStage)
	s.waitStage(databaseStage, `status.mode is "writer"`)
	s.setStatus(object, `{"mode":"reader"}`)
	s.waitDatabases(1, contract.Database{Role: contract.Standby, Term: 1})
	s.apply(books)
	s.is(object, "spec readOnly", "true")

	s.follow(contract.Follow, key)
	s.wait("the proof, though its pod runs on", func() bool { r := s.report(); return r.Stopped && r.Seq == s.verdict.Seq })
	s.is("Pod/books-1", "metadata deletionTimestamp", absent)

	allow := s.forbid("frozen", "apiGroups: [example.com], operations: [UPDATE], resources: [ledgers]", "false", "annotate", "ledger/books", "probe=1")
	s.lead(2, contract.Grant{Key: s.key(key)})
	s.waitStage(databaseStage, "it cannot be changed")
	s.mentions(s.problem("CannotChangeRole"), "frozen")
	allow()
	s.becomes(object, "spec readOnly", "false")
}

func (s *fixture) example(name string) yaml {
	s.Helper()
	text, err := os.ReadFile("../../examples/" + name)
	s.must(err)
	return yaml(strings.NewReplacer("namespace: payments", "namespace: GROUP", "group: payments", "group: GROUP").Replace(string(text)))
}

// The statuses are those that the operator's manual shows.
func TestTheMariaDBExample(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(s.example("mariadb/kind.yaml"))
	s.defineDatabase("MariaDB")
	const object, key = "MariaDB/here", "MariaDB.k8s.mariadb.com/"
	s.apply(manifest{kind: "MariaDB", name: "here", spec: "multiCluster: {enabled: true, primary: there}"})
	s.setStatus(object, `{"currentMultiClusterPrimary":"there","conditions":[{"type":"Ready","status":"True","reason":"StatefulSetReady"}]}`)
	s.lead(2, contract.Grant{Key: s.key(key + "here")})
	s.becomes(object, "spec multiCluster primary", "here")
	s.waitDatabases(1, contract.Database{Role: contract.Promoting, Term: 2})
	s.setStatus(object, `{"currentMultiClusterPrimary":"here"}`)
	s.waitDatabases(1, contract.Database{Role: contract.Primary, Term: 2})

	s.follow(contract.Isolate, key+"there")
	s.becomes(object, "spec maintenance", "map[cordon:true drainConnections:true enabled:true readOnly:true]")
	s.setStatus(object, `{"conditions":[{"type":"Ready","status":"False","reason":"Cordoned"}]}`)
	s.waitDatabases(1, contract.Database{Role: contract.Primary, Term: 2, Fenced: true})

	s.follow(contract.Rejoin, key+"there")
	s.becomes(object, "spec multiCluster primary", "there")
	s.setStatus(object, `{"currentMultiClusterPrimary":"there"}`)
	s.becomes(object, "spec maintenance enabled", absent)
}

func TestADatabaseWhoseFenceIsRefusedLosesItsPods(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.defineDatabase("Cluster")
	const object = "Cluster/orders"
	s.apply(postgres("orders"))
	s.setStatus(object, cnpgPrimary)
	s.lead(1)
	s.waitDatabases(1, contract.Database{Role: contract.Primary, Term: 1})
	instance := yaml(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: postgres, image: postgres}]}, metadata: {name: orders-1, namespace: GROUP,
		ownerReferences: [{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: orders, uid: ` + string(s.get(object).GetUID()) + `, controller: true}]}}`)
	s.apply(instance)
	s.waitPods(1)
	allow := s.forbid("frozen", "apiGroups: [postgresql.cnpg.io], operations: [UPDATE], resources: [clusters]", "false", "annotate", "clusters.postgresql.cnpg.io/orders", "probe=1")

	s.lease(0, time.Minute)
	s.publish()
	s.waitPods(0)
	s.apply(instance) // The operator would replace it.
	s.wait("the replacement to go", func() bool { _, err := s.try("", "get", "pod/orders-1"); return err != nil })
	s.wait("the cause", func() bool {
		return strings.Contains(s.problem("CannotChangeRole"), "deletes its pods until it can fence it")
	})

	allow()
	s.becomes(object, cnpgFence, `["*"]`)
	s.wait("the problem to end", func() bool { return s.problem("CannotChangeRole") == "" })
	s.apply(instance)
	s.waitPods(1)
}
