package order

// Phase is how far an order has got.
type Phase string

// The phases. Done says that the order's effect holds, and Failed that the order will do nothing more. Both are final.
const (
	Running Phase = "Running"
	Done    Phase = "Done"
	Failed  Phase = "Failed"
)

// Result is what the operator is told of an order. The zero Result means that there is nothing new to tell yet.
type Result struct {
	Phase   Phase
	Message string
}
