package order

// Phase is the status.phase of a FailoverOrder, by which a person asks for an action such as a switch or a pause.
type Phase string

// The phases. Done says that the requested state was reached, and Failed that the order will do nothing more.
// Both are final, even if something else changes that state later.
const (
	Running Phase = "Running"
	Done    Phase = "Done"
	Failed  Phase = "Failed"
)

// Result is what goes into an order's status. The zero Result means that there is nothing new to tell yet.
type Result struct {
	Phase   Phase
	Message string
}
