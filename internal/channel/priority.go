package channel

// When memory runs out, the kernel ends the process with the highest score first. An agent and a keeper have none.
const (
	InitOOMScore = 100
	// HelperOOMScore is that of Holdco's own commands, and of the harnesses that they start.
	HelperOOMScore  = 300
	CommandOOMScore = 1000
)

// CommandNice is the nice value of every command but Holdco's own, which so get the CPU first.
const CommandNice = 10
