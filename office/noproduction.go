package office

// noProduction is the kind of production of a firm whose work ships no site. Its goal lacks nothing, and a tag releases nothing.
type noProduction struct{}

func (noProduction) status(*txn) productionStatus { return productionStatus{} }

func (noProduction) mayAsk(*txn, string, string) error { return refuse("this firm has no cluster") }

func (noProduction) release(*txn, Released)              {}
func (noProduction) wipe(*txn)                           {}
func (noProduction) sandboxChanged(*txn, SandboxChanged) {}
func (noProduction) restart(*txn)                        {}
func (noProduction) review(*txn)                         {}
