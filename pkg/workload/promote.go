package workload

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/baton-k8s/baton/pkg/contract"
)

// RoleChange is the part of a Decision that is about a database.
type RoleChange struct {
	Fields []FieldValue
	// Saved goes into AnnotationRole. An empty one removes the annotation.
	Saved string
	// Fenced says that Fields hold the fence.
	Fenced bool
}

func (c *RoleChange) changes(d *Database) bool {
	return c.Saved != d.Saved || slices.ContainsFunc(c.Fields, func(f FieldValue) bool { return d.values[f.Field.Pointer()] != f.Value })
}

// holdTo returns the decision that makes o's fields match a record. Of o it needs only the name and the UID.
func holdTo(o *Object, r RoleRecord) Decision {
	roles, v, change := o.Kind.Roles, o.Database.variables(r), &RoleChange{Fenced: r.Unfenced != nil}
	if r.Role == contract.Primary {
		change.Fields = v.fill(roles.active)
	} else if r.Role != "" {
		change.Fields = v.fill(roles.standby)
	}
	if r.Unfenced != nil {
		change.Fields = append(change.Fields, v.fill(roles.fenced)...)
	}
	if !r.empty() {
		r.Version, r.UID = roleVersion, o.UID
		change.Saved = string(valueOf(r))
	}
	return Decision{Value: o.Value, Saved: o.Saved, Role: change}
}

// keepRole decides on a user's write to a database, which never changes the role that Baton has given it.
func (w Write) keepRole(s DesiredState) (d Decision) {
	o, old := w.New, w.Old
	d = Decision{Value: o.Value, Saved: o.Saved}
	leader, known := s.leaderOf(o)
	switch {
	case old != nil && old.Database.Fault != "":
		d.Warnings = []string{old.Database.Fault}
		return d
	case o.Group == "" && o.Hazard == "":
		return holdTo(o, RoleRecord{})
	case known && o.Group != "" && !s.Verdict.Rules.Observe && s.AllowsNamespace(o) && (old == nil || old.Database.Record.empty() && !old.Database.askedPrimary):
		// It is new in a standby, perhaps from the manifest of the first primary. The reconciler records its role.
		d = holdTo(o, RoleRecord{Role: contract.Standby, Follows: leader.Name})
		d.Role.Saved = ""
	case old != nil:
		d = holdTo(old, old.Database.Record) // A replacement has no UID yet, and may lack the field that names it.
	default:
		d = holdTo(o, RoleRecord{})
	}
	if o.Hazard != "" && d.Role.Fields == nil {
		d.Warnings = []string{o.Key + " is in no group, as " + o.Hazard}
	}
	for _, f := range d.Role.Fields {
		if written := o.Database.values[f.Field.Pointer()]; written != f.Value && written != Absent {
			d.Warnings = append(d.Warnings, fmt.Sprintf("%s: Baton keeps %s at %.40s, as group %s decides its role", o.Key, f.Field, f.Value, o.Labels[LabelGroup]))
		}
	}
	return d
}

// leaderOf returns the copy of o that it should follow. Under Demote that is the successor's, which is not the primary yet.
func (s DesiredState) leaderOf(o *Object) (contract.Database, bool) {
	own := s.Databases
	if !slices.ContainsFunc(own, func(d contract.Database) bool { return d.Key == o.Key }) {
		own = append(slices.Clip(own), contract.Database{Key: o.Key})
	}
	leader, found := contract.Counterpart(o.Key, own, s.Verdict.Data.Leader)
	followsItself := o.Kind.Roles.namesPrimary && leader.Name == o.Database.Name
	return leader, found && !followsItself && (s.Verdict.Data.Action == contract.Demote || leader.Role == contract.Primary || leader.Role == contract.Promoting)
}

// dataAction returns what the verdict wants of a database now.
func (s DesiredState) dataAction(o *Object) contract.DataAction {
	action := s.Verdict.Data.Action
	switch {
	case !s.AllowsNamespace(o) || s.Verdict.Rules.Observe || s.Verdict.Rules.Shared || o.Database.Fault != "" || o.Deleting:
		return ""
	case s.Lapsed && action != contract.Isolate && action != contract.Rejoin:
		return contract.Follow
	case action == contract.Lead && (s.AwaitsWave(o) || s.actions.DestroyBeforeCreate != contract.Run), s.ServesOn(o):
		return ""
	}
	return action
}

// DecideRole returns the next change to a database: a promotion, a demotion or a fence, or the record that one has taken effect.
func (s DesiredState) DecideRole(o *Object) Decision {
	d, action := o.Database, s.dataAction(o)
	if action == "" {
		return Decision{Value: o.Value, Saved: o.Saved}
	}
	r, data := d.Record, s.Verdict.Data
	leader, known := s.leaderOf(o)
	primary := r.Role == contract.Primary || r.Role == "" && d.askedPrimary
	// Only a database that has led needs a token, for its successor.
	if r.Role == contract.Demoting && d.notStandby == "" && (o.Kind.Roles.Token == "" || r.Term == 0 || d.token != "" && d.token != r.Token) {
		r.Role, r.Token = contract.Standby, d.token
	}
	switch grant := slices.IndexFunc(data.Grants, func(g contract.Grant) bool { return g.Key == o.Key }); {
	case action == contract.Lead && grant >= 0:
		r.Role, r.Term, r.Follows, r.Token = contract.Primary, data.Term, "", data.Grants[grant].Token
	case action == contract.Lead && primary:
		r.Role, r.Term, r.Token = contract.Primary, data.Term, d.promotedWith
	case !known || action == contract.Isolate:
	case action == contract.Demote && r.Role == contract.Primary, action == contract.Rejoin && primary:
		r.Role, r.Follows, r.Token = contract.Demoting, leader.Name, d.token
	case action != contract.Demote && !primary && r.Role != contract.Demoting:
		r.Role, r.Follows = contract.Standby, leader.Name
	}
	if action == contract.Rejoin && known {
		r.Term = 0
	}
	r.Ready = r.Role == contract.Primary && r.Unfenced == nil && r.Token == d.Record.Token && d.Record.Role == contract.Primary && (r.Ready || d.notActive == "")
	// A standby that has been given its primary's name, past admission, follows itself, which makes it a primary.
	mayWrite := r.Role == contract.Primary || r.Role == contract.Demoting || r.Role == contract.Standby && o.Kind.Roles.namesPrimary && r.Follows == d.Name
	switch {
	case action == contract.Follow && mayWrite, action == contract.Isolate && (mayWrite || primary || r.Term != 0):
		r.Unfenced, r.Ready = d.fence(o.Kind.Roles), false
	case r.Unfenced != nil && action != contract.Isolate && (r.Role == contract.Standby || action == contract.Lead && r.Role == contract.Primary):
		before := r.Unfenced
		r.Unfenced = nil
		decision := holdTo(o, r)
		for _, f := range o.Kind.Roles.fenced {
			decision.Role.Fields = append(decision.Role.Fields, FieldValue{f.Field, cmp.Or(before[f.Field.Pointer()], Absent)})
		}
		return decision
	}
	return holdTo(o, r)
}

// fence returns what the fence's fields hold while Baton has not set them.
func (d *Database) fence(roles *Roles) map[string]Value {
	if d.Record.Unfenced != nil {
		return d.Record.Unfenced
	}
	before := map[string]Value{}
	for _, f := range roles.fenced {
		// An operator may fence a database by itself while it demotes it, and that must not outlast the demotion.
		if before[f.Field.Pointer()] = d.values[f.Field.Pointer()]; d.Record.Role == contract.Demoting {
			before[f.Field.Pointer()] = Absent
		}
	}
	return before
}

// checkDatabase refuses a write that would change a database's role, or take it out of its group, by accident.
func (w Write) checkDatabase() string {
	o, old := w.New, w.Old
	switch {
	case old == nil || old.Group == "" || o.Deleting || o.Settings.Leave || old.Settings.Leave:
	case o.Hazard != "" && old.Database.Record.Role == "":
		return o.Hazard
	case old.Database.Record.empty():
	case o.Database.Name != old.Database.Name && o.Kind.Roles.namesPrimary:
		return fmt.Sprintf("this write changes the name by which its copies know it from %s to %s, which could change its role; is this the manifest of another cluster?", old.Database.Name, o.Database.Name)
	case o.Labels[LabelGroup] != old.Group:
		return fmt.Sprintf("this write removes it from group %s, so nothing would keep it from being a second primary. If that is intended, annotate it %s=true and repeat the write", old.Group, AnnotationLeave)
	}
	return ""
}
