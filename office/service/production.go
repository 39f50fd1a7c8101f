package service

import (
	"archive/zip"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/node"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/site"
	"holdco/office/spec"
	"holdco/server"
)

// production is the servers' code for one kind of production: a static site, Kubernetes or none. To add a kind, implement this interface and
// add the implementation to productions.
type production interface {
	// register adds the kind's own gRPC services, and says who may call them.
	register(s *service, calls grpc.ServiceRegistrar, access server.Access)
	// serveSite answers a visitor of the firm's site.
	serveSite(s *service, w http.ResponseWriter, r *http.Request, f firm)
	// releasesManifests reports whether a release is the repository's deploy/ folder, and not its public/ folder.
	releasesManifests() bool
	// addRoutes and addToBrief add what a worker needs to reach production to its sandbox's wiring and to its brief.
	addRoutes(f firm, wiring *wire.Wiring)
	addToBrief(f firm, brief *officerpc.Brief)

	// sandboxName names, within a firm, the sandbox that runs the product. If it is "", the methods below are never called.
	sandboxName() string
	sandboxWiring(d *draft, wanted office.WantedSandbox) *wire.Wiring
	// sandboxStatus returns a host's last report on starting the sandbox: the Key of the placement, and the error if the start failed.
	sandboxStatus(head *officerpc.Head) (placement, failure string)
}

// productions holds the kinds by their value of `production` in a firm file. Any other value means staticSite.
var productions = map[string]production{spec.Kubernetes: kubernetes{}, spec.NoProduction: noProduction{}}

// production returns the firm's kind of production. It works for an archived firm too.
func (f firm) production() production {
	name := cmp.Or(f.head().GetArchive().GetFirm().GetProduction(), office.Spec(f).GetProduction())
	return cmp.Or[production](productions[name], staticSite{})
}

const siteCheckTimeout = 30 * time.Second

func (s *service) siteURL(name string) string {
	host := name + "." + s.config.SiteDomain
	if port := node.Port(s.config.Site); port != 80 {
		host = net.JoinHostPort(host, strconv.Itoa(port))
	}
	return "http://" + host + "/"
}

// siteURLOf returns the address of a firm's site, or "" if it has none.
func (s *service) siteURLOf(view *api.Firm) string {
	if view.GetProduction() == spec.NoProduction {
		return ""
	}
	return s.siteURL(view.GetName())
}

// Site serves each firm's product under its own host name, so that no two firms' pages share an origin. The first label of the
// host name is the firm's name.
func (s *service) Site() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, _, _ := strings.Cut(strings.ToLower(r.Host), ".")
		f, err := s.findFirm(r.Context(), s.newView(), name)
		if status.Code(err) == codes.NotFound {
			http.Error(w, "No firm has its site at this name. A firm's is at "+s.siteURL("FIRM"), http.StatusNotFound)
			return
		} else if err != nil {
			http.Error(w, "This firm's books can't be read now. `holdco firm show` says why.", http.StatusServiceUnavailable)
			return
		}
		f.production().serveSite(s, w, r, f)
	})
}

// staticSite is the default kind of production. The servers themselves serve the last release's files, so it needs no sandbox.
type staticSite struct{}

func (staticSite) register(*service, grpc.ServiceRegistrar, server.Access)   {}
func (staticSite) releasesManifests() bool                                   { return false }
func (staticSite) addRoutes(firm, *wire.Wiring)                              {}
func (staticSite) addToBrief(firm, *officerpc.Brief)                         {}
func (staticSite) sandboxName() string                                       { return "" }
func (staticSite) sandboxWiring(*draft, office.WantedSandbox) *wire.Wiring   { return nil }
func (staticSite) sandboxStatus(*officerpc.Head) (placement, failure string) { return "", "" }

func (staticSite) serveSite(s *service, w http.ResponseWriter, r *http.Request, f firm) {
	blob := cmp.Or(f.head().GetArchive().GetSite(), office.Site(f).Blob)
	if blob == nil {
		site.Placeholder(f.summary().GetCompany()).ServeHTTP(w, r)
		return
	}
	file, err := s.engine.OpenBlob(r.Context(), blob)
	if err != nil {
		s.config.Log.Warn("a site can't be read", "firm", f.name, "cause", errorText(err))
		http.Error(w, "This server can't read the site just now.", http.StatusServiceUnavailable)
		return
	}
	defer file.Close()
	archive, err := zip.NewReader(file, blob.GetSize())
	if archive == nil { // With a non-nil archive, err only warns of unsafe file names, and site.Handler skips those files.
		http.Error(w, "The release is not a zip: "+err.Error(), http.StatusBadGateway)
		return
	}
	site.Handler(archive).ServeHTTP(w, r)
}

// noProduction is for a firm that ships no site. Like a static site, it needs no sandbox.
type noProduction struct{ staticSite }

func (noProduction) addRoutes(_ firm, wiring *wire.Wiring) {
	wiring.Routes = slices.DeleteFunc(wiring.Routes, func(route *wire.Route) bool { return route.GetService() == officerpc.AppsService })
}

func (noProduction) serveSite(_ *service, w http.ResponseWriter, _ *http.Request, _ firm) {
	http.Error(w, "This firm has no site: its file says `production: none`.", http.StatusNotFound)
}

// checkSite fetches a firm's front page as a visitor would. An error is this server's fault, not the firm's.
func (s *service) checkSite(ctx context.Context, name, tag string) (office.SiteChecked, error) {
	ctx, cancel := context.WithTimeout(ctx, siteCheckTimeout)
	defer cancel()
	verdict := office.SiteChecked{Tag: tag}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+node.Local(s.config.Site)+"/", nil)
	if err != nil {
		return verdict, err
	}
	request.Host = name + "." + s.config.SiteDomain
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return verdict, err
	}
	defer response.Body.Close()
	size, err := io.Copy(io.Discard, response.Body)
	switch {
	case response.StatusCode == http.StatusServiceUnavailable || ctx.Err() != nil:
		return verdict, fmt.Errorf("the site of %s can't be read", name)
	case response.StatusCode != http.StatusOK:
		verdict.Problem = "the front page answers " + response.Status
	case err != nil || size == 0 || response.Header.Get(site.PlaceholderHeader) != "":
		verdict.Problem = "the front page is not a whole page of the firm's own"
	default:
		verdict.OK = true
	}
	return verdict, nil
}
