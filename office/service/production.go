package service

import (
	"cmp"
	"net/http"

	"google.golang.org/grpc"

	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/server"
)

// production is what the servers do differently for each way of running a firm's product. To add a kind, implement this interface and
// add it to productions.
type production interface {
	// register adds the kind's own gRPC services, and says who may call them.
	register(s *service, calls grpc.ServiceRegistrar, access server.Access)
	// serveSite answers a visitor of the firm's site.
	serveSite(s *service, w http.ResponseWriter, r *http.Request, f firm)
	// releasesManifests reports whether a release is the repository's deploy/ folder, and not its public/ folder.
	releasesManifests() bool
	// addRoutes and addToBrief give a worker's sandbox its way to production.
	addRoutes(f firm, wiring *wire.Wiring)
	addToBrief(f firm, brief *officerpc.Brief)

	// sandboxName names, within a firm, the sandbox that runs the product. If it is "", the methods below are never called.
	sandboxName() string
	sandboxWiring(d *draft, wanted office.WantedSandbox) *wire.Wiring
	// sandboxStatus returns the Key of the placement that its host last reported on, and why it failed to start, if it did.
	sandboxStatus(head *officerpc.Head) (placement, failure string)
}

// productions holds the kinds by their value of `production` in a firm file. Any other value means staticSite.
var productions = map[string]production{"kubernetes": kubernetes{}}

// production returns the firm's kind of production, also if the firm is archived.
func (f firm) production() production {
	name := cmp.Or(f.head().GetArchive().GetFirm().GetProduction(), office.Spec(f).GetProduction())
	return cmp.Or[production](productions[name], staticSite{})
}
