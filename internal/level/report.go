package level

// NoReport refuses a sweep's report from a leader of the first release, which can't tell the runs that met two releases.
const NoReport = "the leader runs an older release, and would score runs that met both releases; " +
	"upgrade the servers that `holdco status` names, and ask for the report again"
