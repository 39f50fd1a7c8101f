package harnessrpc

// Judgment is the output of guestcmd.Judge.
type Judgment struct {
	// Text is the model's reply, without its reasoning.
	Text string `json:"text"`
	// Failure says why there is no whole reply. Text may then hold a part of one.
	Failure string `json:"failure,omitempty"`
}
