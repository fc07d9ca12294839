// Package mesh connects the members of a fleet, over one TCP port each. It carries calls, each member's
// published state and memberlist's probes, and does not interpret any of their bytes.
//
// Every exchange is an HTTP/2 request over mutual TLS 1.3 (wire.go). A connection authenticates one member,
// by a certificate that this member's own CA signed (trust.go). Whatever arrives on the connection is
// attributed to that member alone (server.go).
//
// Requests leave through a link (link.go), which keeps one working connection to an address. A connection is
// monitored only while a reply is outstanding (conn.go), so an idle one costs nothing. Large batches of state
// use a second link, so that they never delay a call (route.go).
//
// A member's replicas share an identity and an address. One of them is the leader, and the other forwards
// peers' requests to it. A session (session.go) holds everything that belongs to one period of leadership: a
// memberlist (memberlist.go), each peer's liveness (liveness.go), and how much state has been sent to each
// peer (publish.go) and received from it (receive.go). On every request and reply, a leader says which
// version of the other side's state it has, so memberlist's probes also reveal any state that was lost.
package mesh
